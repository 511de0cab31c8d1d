// The tiles on the board and the wires that they carry, as reduction/tracing.py finds them.
//
// A wire is a signal of the layout's last network. Each copy of a tile has two literals p and q, and a junction has a
// third, its result. A covered cell has a truth table with a bit for each state 2q + p. Most cells simply hold one of
// the three literals; the rest are inside a gate or a crossing.

import { Gates, signalOf, valueIn } from "./gates.js";

export const NONE = -1;
export const CONSTANT_WIRE = 0;
export const KINSHIP = { same: 1, piece: 2, check: 3 };
const [P, Q, ALWAYS] = [0b1010, 0b1100, 0b1111];

/** `literals` are what the cell holds in each copy, negated if `flip`. It has none if it is an inner cell. */
function tileCell(tile, [row, col, table, openStates]) {
  const sources = openStates
    ? []
    : [
        [P, tile.p],
        [Q, tile.q],
        [tile.resultTable, tile.result],
      ];
  const [plain, literals] = sources.find(([own]) => own === table || own === (table ^ ALWAYS)) ?? [];
  return { row, col, table, openStates, literals, flip: +(plain !== table) };
}

export class Wiring {
  constructor(data, board, circuit) {
    const { carriers, wires, onBoard, kinships, origins } = data;
    Object.assign(this, { board, carriers, wires, onBoard, kinships, origins });
    this.networks = data.networks.map(({ gates, passes }) => ({ gates: new Gates(gates), passes }));
    this.gates = this.networks.at(-1).gates;
    this.tiles = data.tiles.map((tile) => ({ ...tile, cells: tile.cells.map((cell) => tileCell(tile, cell)) }));
    this.probes = data.probes.map(([row, col]) => board.indexAt(row, col));
    this.output = data.output && board.indexAt(...data.output);

    // The circuit's signals on each wire, the best one to call it by first.
    this.signals = new Map();
    const rank = (signal) => (circuit.names.has(signal) ? 0 : signal === circuit.goal ? 1 : 2);
    for (const signal of [...carriers.keys()].sort((one, other) => rank(one) - rank(other))) {
      if (carriers[signal] === NONE) continue;
      const wire = signalOf(carriers[signal]);
      if (!this.signals.has(wire)) this.signals.set(wire, []);
      this.signals.get(wire).push(signal);
    }
  }

  signalsOn(wire) {
    return wire === CONSTANT_WIRE ? [] : (this.signals.get(wire) ?? []);
  }

  /** The wire that carries a signal of the circuit on the board, or NONE. */
  wireOf(signal) {
    const wire = this.carriers[signal] === NONE ? NONE : signalOf(this.carriers[signal]);
    return wire > CONSTANT_WIRE && this.onBoard[wire] ? wire : NONE;
  }

  /** The value of every wire. */
  evaluate(inputs) {
    let values;
    let passed = inputs;
    for (const { gates, passes } of this.networks) {
      values = gates.evaluate(passed);
      passed = passes.map((literal) => valueIn(values, literal));
    }
    return values;
  }

  /** Calls `put(index, isMine)` for every cell of every tile in the window. */
  lay(values, put) {
    for (const { cells, rows, cols, p, q } of this.tiles) {
      for (let copy = 0; copy < rows.length; copy++) {
        const state = valueIn(values, p[copy]) + 2 * valueIn(values, q[copy]);
        for (const { row, col, table } of cells) {
          const index = this.board.indexAt(rows[copy] + row, cols[copy] + col);
          if (index !== null) put(index, (table >> state) & 1);
        }
      }
    }
  }

  /** The tile's cell at this index, or else the nearest that is within `reach` cells; or null. */
  siteNear(index, reach) {
    const [row, col] = this.board.placeOf(index);
    let best = null;
    for (const tile of this.tiles) {
      for (let copy = 0; copy < tile.rows.length; copy++) {
        const down = row - tile.rows[copy];
        const right = col - tile.cols[copy];
        if (down < -reach || down >= tile.height + reach || right < -reach || right >= tile.width + reach) continue;
        for (const cell of tile.cells) {
          const distance = Math.hypot(cell.row - down, cell.col - right);
          if (distance <= reach && !(best?.distance <= distance)) best = { tile, copy, cell, distance };
        }
      }
    }
    if (!best) return null;
    const { tile, copy, cell } = best;
    const literal = cell.literals ? cell.literals[copy] ^ cell.flip : NONE;
    return { ...best, literal, p: tile.p[copy], q: tile.q[copy], result: tile.result[copy] };
  }

  /** The `cells` of the wires that `isChosen` marks with a 1, and a `source`: a cell where one is made, if any is. */
  cellsOf(isChosen) {
    const found = { cells: [], source: null };
    const has = (literal) => literal !== NONE && isChosen[signalOf(literal)] === 1;
    for (const { cells, rows, cols, p, q, result } of this.tiles) {
      for (let copy = 0; copy < rows.length; copy++) {
        const isMadeHere = has(result[copy]);
        const passesHere = has(p[copy]) || has(q[copy]);
        if (!isMadeHere && !passesHere) continue;
        const ownsInside = result[copy] === NONE ? passesHere : isMadeHere;
        for (const { row, col, literals } of cells) {
          const index = this.board.indexAt(rows[copy] + row, cols[copy] + col);
          if (index === null || !(literals ? has(literals[copy]) : ownsInside)) continue;
          found.cells.push(index);
          if (literals === result) found.source ??= index;
        }
      }
    }
    return found;
  }
}
