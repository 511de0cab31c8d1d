// How signals and wires are called in a sentence. A signal's name is a button that chooses it.

import { bold, button, element, some } from "./dom.js";
import { AND, INPUT, isNegated, NOT, OR, SIGNS, signalOf, valueIn } from "./gates.js";
import { CONSTANT_WIRE, KINSHIP, NONE } from "./wiring.js";

const MAX_OPERANDS = 8;
const MAX_DEPTH = 3; // of a helper wire's formula

export const busName = (session, bus) => button("name", () => session.choose(bus), bus.name);
export const signalName = (session, signal) => busName(session, session.circuit.busOf(signal));

/** A gate in terms of its operands. A negated nameless gate is spelt out, since that is how a NAND is stored. */
export function definition(session, signal) {
  const { gates, names } = session.circuit;
  const operator = gates.operators[signal];
  const operands = gates.operandsOf(signal);
  if (!operands.length) return String(+(operator === AND));
  if (operator === NOT) {
    const operand = signalOf(operands[0]);
    const isSpeltOut = !names.has(operand) && gates.operators[operand] !== NOT;
    return isSpeltOut ? ["~(", definition(session, operand), ")"] : ["~", signalName(session, operand)];
  }
  const named = (literal) => [isNegated(literal) ? "~" : "", signalName(session, signalOf(literal))];
  return some(operands, MAX_OPERANDS, named, SIGNS[operator]);
}

/** A helper wire in terms of the circuit's signals. What lies too deep, or is unknown, is left as dots. */
function helperFormula(session, wire, depth) {
  const { circuit, wiring } = session;
  const operator = wiring.gates.operators[wire];
  if (operator === INPUT || depth > MAX_DEPTH) return "…";

  function operand(raw) {
    const { wire: inner, signal, flip } = subjectOf(session, wiring.wires[signalOf(raw)] ^ isNegated(raw));
    if (inner === CONSTANT_WIRE) return String(flip);
    const sign = flip ? "~" : "";
    if (signal !== NONE) {
      const label = element("bdi", {}, circuit.labels[signal]);
      const isFormula = !circuit.names.has(signal) && / [&|^] /.test(circuit.labels[signal]);
      return isFormula ? [sign, "(", label, ")"] : [sign, label];
    }
    const formula = helperFormula(session, inner, depth + 1);
    const isFlat = !flip && operator === OR && wiring.gates.operators[inner] === OR;
    return isFlat ? formula : [sign, "(", formula, ")"];
  }

  return some(wiring.gates.operandsOf(wire), MAX_OPERANDS >> depth || 1, operand, SIGNS[operator]);
}

/** What a literal on the board is about: a `signal` of the circuit if it has one, else its `wire`; negated if `flip`. */
export function subjectOf({ wiring }, literal) {
  const wire = signalOf(literal);
  const [signal = NONE] = wiring.signalsOn(wire);
  return { wire, signal, flip: isNegated(signal === NONE ? literal : literal ^ wiring.carriers[signal]) };
}

export function subjectName(session, { wire, signal }) {
  if (signal !== NONE) return signalName(session, signal);
  if (wire === CONSTANT_WIRE) return "the constant";
  if (session.wiring.gates.operators[wire] === INPUT) return "a signal of the layout's own";
  return element("i", { className: "helper" }, helperFormula(session, wire, 0));
}

/** Null on a page without controls. A signal's value comes from the user's circuit, and not from the board. */
export function subjectValue({ values, wireValues }, { wire, signal }) {
  if (!values) return null;
  return signal === NONE ? valueIn(wireValues, 2 * wire) : values[signal];
}

/** "x is 1", or just the name where values are unknown. */
export function withValue(session, subject) {
  const value = subjectValue(session, subject);
  return [subjectName(session, subject), value === null ? [] : [" is ", bold(String(value))]];
}

/** A sentence on where a wire without a name belongs, or nothing if that is unknown or plain. */
export function belonging(session, { wire, signal }) {
  const { circuit, wiring } = session;
  if (signal !== NONE) {
    const readers = circuit.names.has(signal) || signal === circuit.goal ? [] : circuit.namedReaders(signal);
    const names = some(readers, 3, (reader) => signalName(session, reader));
    return readers.length ? [" It has no name in the file, and feeds ", names, "."] : [];
  }
  const origin = wiring.origins[wire];
  // A piece of a nameless gate is a piece of any name on the same wire, such as the NAND around an AND.
  const called = origin === NONE ? NONE : (wiring.signalsOn(signalOf(wiring.carriers[origin]))[0] ?? origin);
  const whole = called === NONE ? null : signalName(session, circuit.names.has(origin) ? origin : called);
  if (wiring.kinships[wire] === KINSHIP.piece) return [" It is a piece of ", whole, "."];
  if (wiring.kinships[wire] !== KINSHIP.check) return [];
  if (whole) return [" It helps to hold the variable for ", whole, " to its definition."];
  return " It helps to hold the layout's variables to their definitions.";
}
