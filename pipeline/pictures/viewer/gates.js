// A table of gates, for the user's circuit and the layout's networks alike.
// Literal 2s is signal s, and 2s + 1 is its negation.

export const INPUT = 0;
export const AND = 1;
export const OR = 2;
export const NOT = 3;
export const XOR = 4;
export const SIGNS = { [AND]: " & ", [OR]: " | ", [XOR]: " ^ " };

export const signalOf = (literal) => literal >> 1;
export const isNegated = (literal) => literal & 1;
export const valueIn = (values, literal) => values[signalOf(literal)] ^ isNegated(literal);

export class Gates {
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
