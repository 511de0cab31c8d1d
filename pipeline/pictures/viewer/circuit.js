// The user's circuit, and the wires that carry its signals across the board.

import { FLAG } from "./board.js";

// --- Gates ---
//
// One kind of table holds both the user's circuit and the layout's networks. Literal 2s is signal s, and 2s + 1 is its
// negation.

export const INPUT = 0;
export const AND = 1;
export const OR = 2;
export const NOT = 3;
const XOR = 4;
export const SIGNS = { [AND]: " & ", [OR]: " | ", [XOR]: " ^ " };

export const signalOf = (literal) => literal >> 1;
export const isNegated = (literal) => literal & 1;
export const valueIn = (values, literal) => values[signalOf(literal)] ^ isNegated(literal);

class Gates {
  constructor({ operators, starts, operands }) {
    Object.assign(this, { operators, starts, operands, count: operators.length });
  }

  operandsOf(signal) {
    return this.operands.subarray(this.starts[signal], this.starts[signal + 1]);
  }

  /** The value, 0 or 1, of every signal. */
  evaluate(inputs) {
    const { operators, starts, operands } = this;
    const values = new Uint8Array(this.count);
    let nextInput = 0;
    for (let signal = 0; signal < this.count; signal++) {
      let ones = 0;
      for (let at = starts[signal]; at < starts[signal + 1]; at++) ones += valueIn(values, operands[at]);
      const operator = operators[signal];
      if (operator === INPUT) values[signal] = inputs[nextInput++];
      else if (operator === AND) values[signal] = ones === starts[signal + 1] - starts[signal];
      else if (operator === OR) values[signal] = ones > 0;
      else if (operator === NOT) values[signal] = ones === 0;
      else values[signal] = ones % 2;
    }
    return values;
  }
}

// --- Buses ---
//
// A bus is a word or a single signal: { name, isWord, bits }. Each bit is { name, signal, place, required }. The value
// of a bus is a BigInt, since a word can have any width.

const NUMERAL = /^(\d+|0x[\da-f]+|0b[01]+)$/i;

const packBits = (bits, isSet) =>
  bits.reduce((total, bit) => (isSet(bit) ? total | (1n << BigInt(bit.place)) : total), 0n);

export const singleBitBus = (name, signal) => ({
  name,
  isWord: false,
  bits: [{ name, signal, place: 0, required: null }],
});
export const busValue = (bus, values) => packBits(bus.bits, (bit) => values[bit.signal]);
export const largestValue = (bus) => packBits(bus.bits, () => true);
export const bitIn = (value, bit) => Number((value >> BigInt(bit.place)) & 1n);
export const isMet = (bus, values) =>
  bus.bits.every((bit) => bit.required === null || +bit.required === values[bit.signal]);

/** The value that is required of a bus, as text, or null. Where only some bits are, the others are an x. */
export function requirement({ bits }) {
  if (bits.every((bit) => bit.required === null)) return null;
  if (bits.every((bit) => bit.required !== null)) return String(packBits(bits, (bit) => bit.required));
  const digits = Array(bits[0].place + 1).fill(0);
  for (const bit of bits) digits[bit.place] = bit.required === null ? "x" : +bit.required;
  return `0b${digits.reverse().join("")}`;
}

/** The { value } that `text` gives a bus, or an { error }. */
export function parseBusValue(bus, text) {
  if (!NUMERAL.test(text.trim())) return { error: "Type a whole number, such as 11, 0xb or 0b1011." };
  const value = BigInt(text);
  const lacking = value & ~largestValue(bus);
  if (value > largestValue(bus)) return { error: `The largest is ${largestValue(bus)}.` };
  if (lacking) return { error: `There is no bit for 2^${lacking.toString(2).length - 1}.` };
  return { value };
}

// --- The circuit ---
//
// The last signal is the goal, which is true when every output has its required value. A signal without a name is
// labelled with its formula, or with its number if the formula is long.

const MAX_FORMULA = 32; // letters
const OPERATOR_NAMES = { [AND]: "AND", [OR]: "OR", [NOT]: "NOT", [XOR]: "XOR" };

export class Circuit {
  constructor(data) {
    const { inputs, outputs, compared, words, free } = data;
    Object.assign(this, { inputs, outputs, compared, words, free, gates: new Gates(data.gates) });
    this.goal = this.gates.count - 1;
    this.inputBits = inputs.flatMap((bus) => bus.bits).sort((one, other) => one.signal - other.signal);
    this.outputBits = outputs.flatMap((bus) => bus.bits);
    this.names = new Map();
    for (const { name, signal } of [...this.inputBits, ...this.outputBits]) this.#addName(name, signal);
    for (const [name, signal] of data.names) this.#addName(name, signal);
    this.#label();
    this.#findReaders();
    this.#findForced();
  }

  #addName(name, signal) {
    const known = this.namesOf(signal);
    if (!known.includes(name)) this.names.set(signal, [...known, name]);
  }

  #label() {
    this.labels = [];
    const asOperand = []; // the label, in brackets if it needs them
    for (let signal = 0; signal < this.goal; signal++) {
      const operator = this.gates.operators[signal];
      const operands = Array.from(this.gates.operandsOf(signal), (literal) => asOperand[signalOf(literal)]);
      let label = this.namesOf(signal)[0];
      let isCompound = false;
      if (label === undefined) {
        if (operator === NOT) label = `~${operands[0]}`;
        else label = operands.length ? operands.join(SIGNS[operator]) : String(+(operator === AND));
        isCompound = operands.length > 1 && label.length <= MAX_FORMULA;
        if (label.length > MAX_FORMULA) label = `${OPERATOR_NAMES[operator]} #${signal}`;
      }
      this.labels.push(label);
      asOperand.push(isCompound ? `(${label})` : label);
    }
    this.labels.push("the goal");
  }

  #findReaders() {
    this.readers = this.labels.map(() => []);
    this.isNeeded = new Uint8Array(this.gates.count); // 1 for each signal that the goal depends on
    this.isNeeded[this.goal] = 1;
    for (let signal = this.goal; signal >= 0; signal--) {
      for (const operand of new Set(this.gates.operandsOf(signal).map(signalOf))) {
        this.readers[operand].push(signal);
        this.isNeeded[operand] |= this.isNeeded[signal];
      }
    }
    for (const readers of this.readers) readers.reverse();
  }

  /** Follows the goal down through each gate that fixes all its operands: a true AND, a false OR, or a NOT. */
  #findForced() {
    const forced = new Map([[this.goal, 1]]);
    this.forcers = new Map(); // for each of those signals, the gates that fix it
    for (const [signal, value] of forced) {
      const operator = this.gates.operators[signal];
      if (operator !== NOT && operator !== (value ? AND : OR)) continue;
      for (const literal of this.gates.operandsOf(signal)) {
        const operand = signalOf(literal);
        if (!forced.has(operand)) forced.set(operand, value ^ isNegated(literal) ^ (operator === NOT));
        this.forcers.set(operand, (this.forcers.get(operand) ?? new Set()).add(signal));
      }
    }
    // An internal word that is fixed in this way, such as a product, is shown like an output.
    const isFixed = (bus) => bus.bits.every((bit) => forced.has(bit.signal));
    const withValues = (bus) => ({
      ...bus,
      bits: bus.bits.map((bit) => ({ ...bit, required: forced.get(bit.signal) })),
    });
    this.fixedWords = this.words.filter(isFixed).map(withValues);
  }

  /** A signal, and those that hold only if it has its required value. The goal stands for all required outputs. */
  dependentsOf(signal) {
    if (signal === this.goal) return new Set(this.gates.operandsOf(signal).map(signalOf));
    const reached = new Set([signal]);
    for (const one of reached) for (const next of this.forcers.get(one) ?? this.readers[one]) reached.add(next);
    return reached;
  }

  namesOf(signal) {
    return this.names.get(signal) ?? [];
  }

  isInput(signal) {
    return signal < this.inputBits.length;
  }

  busOf(signal) {
    return singleBitBus(this.labels[signal], signal);
  }

  /** The nearest signals that have a name, or are the goal, and read this one through nameless gates alone. */
  namedReaders(signal) {
    const reached = new Set(this.readers[signal]);
    const isNamed = (reader) => this.names.has(reader) || reader === this.goal;
    for (const reader of reached) {
      if (!isNamed(reader)) for (const next of this.readers[reader]) reached.add(next);
    }
    return [...reached].filter(isNamed);
  }
}

// --- Tiles and wires ---
//
// A wire is a signal of the layout's last network. Each copy of a tile has two literals p and q, and a junction has a
// third, its result. A covered cell has a truth table with a bit for each state 2q + p. Most cells simply hold one of
// the three literals; the rest are inside a gate or a crossing.

export const NONE = -1;
export const CONSTANT_WIRE = 0;
// How a wire relates to a signal of the circuit: it carries it, is a step towards it, or checks its variable.
export const KINSHIP = { same: 1, piece: 2, check: 3 };
export const ALWAYS = 0b1111;
const [P, Q] = [0b1010, 0b1100]; // the truth tables of p and q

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
    this.#findFlags(circuit);
  }

  /** `flags` has, for each flag on a wire, the required bits that it helps to enforce, the nearest first. */
  #findFlags(circuit) {
    const required = new Map(); // the bits of each signal
    for (const bit of [...circuit.fixedWords, ...circuit.outputs].flatMap((bus) => bus.bits)) {
      if (bit.required !== null) required.set(bit.signal, [...(required.get(bit.signal) ?? []), bit]);
    }
    this.flags = new Map();
    for (const { cells, rows, cols, p, result } of this.tiles) {
      for (let copy = 0; copy < rows.length; copy++) {
        for (const { row, col, literals } of cells) {
          const index = this.board.indexAt(rows[copy] + row, cols[copy] + col);
          if (index === null || this.board.symbols[index] !== FLAG) continue;
          const wire = signalOf([literals?.[copy] ?? NONE, result[copy], p[copy]].find((one) => one !== NONE));
          const signals = this.signals.has(wire) ? this.signalsOn(wire) : [this.origins[wire]];
          const known = signals.filter((signal) => signal !== NONE);
          const enforces = new Set(known.flatMap((signal) => [...circuit.dependentsOf(signal)]));
          const bits = [...enforces].flatMap((signal) => required.get(signal) ?? []);
          this.flags.set(index, bits);
        }
      }
    }
  }

  /** The flags that enforce the required values of a bus. */
  flagsOf({ bits }) {
    const isOwn = ([, enforced]) => enforced.some((one) => bits.some((bit) => bit.signal === one.signal));
    return [...this.flags].filter(isOwn).map(([index]) => index);
  }

  /** A label for each flag that enforces a named bit, except for the output cell, which has one. */
  flagLabels() {
    const labelled = [...this.flags].filter(([index, bits]) => bits.length && index !== this.output);
    return labelled.map(([index, bits]) => {
      const [row, col] = this.board.placeOf(index);
      return { row, col, text: bits[0].name.slice(0, MAX_FORMULA) };
    });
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

// --- Highlighting the chosen bus ---

export const NOTHING_LIT = { cells: [], pieces: [], flags: [], source: null };

/**
 * The `cells` of its wires, the cell to call its `source`, and its `pieces`: the steps on the way to it. A signal that
 * has no wire is shown by the nearest wires that it is made from, which count as pieces. `flags` enforce its value.
 * A `bus.wire` is one of the layout's own, which no signal accounts for.
 */
export function findLitCells(bus, circuit, wiring) {
  const isOwn = new Uint8Array(wiring.gates.count);
  const isPiece = new Uint8Array(wiring.gates.count);
  const signals = bus.bits.map((bit) => bit.signal);
  const owners = new Set(); // the signals whose pieces are wanted
  const merged = new Set();
  if (bus.wire) isOwn[bus.wire] = 1;
  for (const signal of signals) {
    const wire = wiring.wireOf(signal);
    if (wire === NONE) merged.add(signal);
    else isOwn[wire] = 1;
    for (const alike of wiring.signalsOn(wire)) owners.add(alike);
  }
  for (const signal of merged) {
    if (!circuit.isNeeded[signal] || signalOf(wiring.carriers[signal]) === CONSTANT_WIRE) continue;
    owners.add(signal);
    for (const operand of circuit.gates.operandsOf(signal).map(signalOf)) {
      if (wiring.wireOf(operand) === NONE) merged.add(operand);
      else isPiece[wiring.wireOf(operand)] = 1;
    }
  }
  wiring.kinships.forEach((kinship, wire) => {
    if (kinship !== KINSHIP.same && owners.has(wiring.origins[wire])) isPiece[wire] = 1;
  });

  const { cells, source } = wiring.cellsOf(isOwn);
  const pieces = wiring.cellsOf(isPiece).cells;
  const probe = circuit.isInput(signals[0]) ? wiring.probes[signals[0]] : null;
  return { cells, pieces, flags: wiring.flagsOf(bus), source: probe ?? source ?? cells[0] ?? null };
}
