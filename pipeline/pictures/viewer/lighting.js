// What lights up when a bus is chosen.

import { signalOf } from "./gates.js";
import { CONSTANT_WIRE, KINSHIP, NONE } from "./wiring.js";

export const DARK = { cells: [], pieces: [], source: null };

/**
 * The `cells` of its wires, the cell to call its `source`, and its `pieces`: the steps on the way to it. A signal that
 * has no wire is shown by the nearest wires that it is made from, which count as pieces.
 * A `bus.wire` is one of the layout's own, which no signal accounts for.
 */
export function lightOf(bus, circuit, wiring) {
  const isOwn = new Uint8Array(wiring.gates.count);
  const isPiece = new Uint8Array(wiring.gates.count);
  const signals = bus.bits.map((bit) => bit.signal);
  const wholes = new Set(); // the signals whose pieces are wanted
  const merged = new Set();
  if (bus.wire) isOwn[bus.wire] = 1;
  for (const signal of signals) {
    const wire = wiring.wireOf(signal);
    if (wire === NONE) merged.add(signal);
    else isOwn[wire] = 1;
    for (const alike of wiring.signalsOn(wire)) wholes.add(alike);
  }
  for (const signal of merged) {
    if (!circuit.isNeeded[signal] || signalOf(wiring.carriers[signal]) === CONSTANT_WIRE) continue;
    wholes.add(signal);
    for (const operand of circuit.gates.operandsOf(signal).map(signalOf)) {
      if (wiring.wireOf(operand) === NONE) merged.add(operand);
      else isPiece[wiring.wireOf(operand)] = 1;
    }
  }
  wiring.kinships.forEach((kinship, wire) => {
    if (kinship !== KINSHIP.same && wholes.has(wiring.origins[wire])) isPiece[wire] = 1;
  });

  const { cells, source } = wiring.cellsOf(isOwn);
  const pieces = wiring.cellsOf(isPiece).cells;
  const probe = circuit.isInput(signals[0]) ? wiring.probes[signals[0]] : null;
  return { cells, pieces, source: probe ?? source ?? cells[0] ?? null };
}
