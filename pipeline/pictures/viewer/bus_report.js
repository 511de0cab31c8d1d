// What the page says about the chosen signal or word.

import { busValue, requirement } from "./buses.js";
import { bold, button, counted, element, hint, line, quiet, some } from "./dom.js";
import { isNegated, signalOf } from "./gates.js";
import { belonging, busName, definition, signalName, subjectOf, withValue } from "./phrases.js";
import { CONSTANT_WIRE, NONE } from "./wiring.js";

const MAX_NAMES = 6;

/** What is required of an output, in words. On a free board, nothing must hold. */
export function needOf(bus, { free }) {
  const value = requirement(bus);
  if (value === null) return "nothing required";
  return free ? `the goal is ${value}` : `must be ${value}`;
}

function kindOf(circuit, { name, bits: [{ signal }] }) {
  if (signal === circuit.goal) return "1 when every output is as required";
  const outputs = circuit.outputBits.filter((bit) => bit.signal === signal);
  const output = outputs.find((bit) => bit.name === name);
  const plainKind = circuit.isInput(signal) ? "input" : "gate";
  const kind = output && !(circuit.isInput(signal) && circuit.labels[signal] === name) ? "output" : plainKind;
  return output ? `${kind}, ${needOf({ bits: [{ ...output, place: 0 }] }, circuit)}` : kind;
}

function whereabouts({ circuit, wiring, board, light }, signal) {
  const carrier = wiring.carriers[signal];
  if (light.cells.length) return "";
  if (signalOf(carrier) === CONSTANT_WIRE) return `It is ${carrier} for all inputs, so it has no wire.`;
  if (wiring.wireOf(signal) !== NONE) return "Its wire lies outside this window.";
  if (!circuit.isNeeded[signal]) return "No required output depends on it, and it has no wire.";
  const lack = board.isWhole ? "of its own: the layout merged it or folded it away" : "of its own in this window";
  return `It has no wire ${lack}.${light.pieces.length ? " What it is made from is lit." : ""}`;
}

/** The other names of the signal, and those of the other signals on its wire. */
function namesakes(session, { name, bits: [{ signal }] }) {
  const { circuit, wiring } = session;
  const alike = new Set([signal, ...wiring.signalsOn(wiring.wireOf(signal))]);
  const others = [...alike].flatMap((other) =>
    circuit
      .namesOf(other)
      .filter((its) => its !== name)
      .map((its) => ({ name: its, signal: other })),
  );
  const shown = (other) => [
    busName(session, { ...circuit.busOf(other.signal), name: other.name }),
    isNegated(wiring.carriers[other.signal] ^ wiring.carriers[signal]) ? " (negated)" : "",
  ];
  return others.length ? [line(quiet("The same as "), some(others, MAX_NAMES, shown))] : [];
}

function signalReport(session, bus) {
  const { circuit } = session;
  const [{ signal }] = bus.bits;
  const readers = circuit.namedReaders(signal).filter((reader) => reader !== circuit.goal);
  const place = whereabouts(session, signal);
  return [
    ...(circuit.isInput(signal) ? [] : [line("= ", definition(session, signal))]),
    ...(place ? [line(place)] : []),
    ...namesakes(session, bus),
    ...(readers.length
      ? [
          line(
            quiet("Feeds "),
            some(readers, MAX_NAMES, (reader) => signalName(session, reader)),
          ),
        ]
      : []),
  ];
}

function wordReport(session, { bits }) {
  const unlit = bits.filter((bit) => session.wiring.wireOf(bit.signal) === NONE).length;
  const shown = (bit) => busName(session, { ...session.circuit.busOf(bit.signal), name: bit.name });
  return [
    line(some(bits, 4 * MAX_NAMES, shown, " ")),
    ...(unlit ? [line(`${counted(unlit, "bit")} without a wire.`)] : []),
    ...(unlit < bits.length && !session.light.cells.length ? [line("Its wires lie outside this window.")] : []),
  ];
}

export function busReport(session) {
  const { chosen: bus, circuit, values, chosenInput } = session;
  if (!bus) return [hint("Click a cell or a name, or press / to search, and its wire lights up.")];
  if (bus.wire) {
    const subject = subjectOf(session, 2 * bus.wire);
    return [line(withValue(session, subject), ".", belonging(session, subject))];
  }
  const head = line(
    bold(element("bdi", {}, bus.name)),
    values ? [" is ", bold(String(busValue(bus, values)))] : [],
    quiet(" · ", bus.isWord ? counted(bus.bits.length, "bit") : kindOf(circuit, bus), " "),
    values && chosenInput !== null ? button("toggle", () => session.toggle(chosenInput), "Toggle") : [],
  );
  return [head, ...(bus.isWord ? wordReport : signalReport)(session, bus)];
}
