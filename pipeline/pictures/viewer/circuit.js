// The user's circuit: its gates, and what each signal is called. The last signal is the goal, which is true when every
// output has its required value. A signal without a name is called by its formula, or if that is long by its number.

import { lone } from "./buses.js";
import { AND, Gates, NOT, OR, SIGNS, signalOf, XOR } from "./gates.js";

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
    this.isNeeded = new Uint8Array(this.gates.count); // by the goal
    this.isNeeded[this.goal] = 1;
    for (let signal = this.goal; signal >= 0; signal--) {
      for (const operand of new Set(this.gates.operandsOf(signal).map(signalOf))) {
        this.readers[operand].push(signal);
        this.isNeeded[operand] |= this.isNeeded[signal];
      }
    }
    for (const readers of this.readers) readers.reverse();
  }

  namesOf(signal) {
    return this.names.get(signal) ?? [];
  }

  isInput(signal) {
    return signal < this.inputBits.length;
  }

  busOf(signal) {
    return lone(this.labels[signal], signal);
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
