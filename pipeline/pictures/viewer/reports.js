// The text that describes a cell, a signal or a word, and the helpers that make its elements.

import { COVERED, FLAG, MINE, SAFE } from "./board.js";
import {
  ALWAYS,
  AND,
  busValue,
  CONSTANT_WIRE,
  INPUT,
  isNegated,
  KINSHIP,
  NONE,
  NOT,
  OR,
  requirement,
  SIGNS,
  signalOf,
  valueIn,
} from "./circuit.js";

// --- Elements ---
//
// A name from the user's file only ever becomes a text node or a property, so it cannot inject markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) made.append(child);
  return made;
}

const line = (...children) => element("p", {}, ...children);
export const bold = (...children) => element("b", {}, ...children);
export const quiet = (...children) => element("span", { className: "quiet" }, ...children);
export const hint = (text) => element("p", { className: "quiet hint" }, text);

export const button = (className, onclick, ...children) =>
  element("button", { type: "button", className, onclick }, ...children);

export const formatNumber = (value) => value.toLocaleString("en");
export const pluralise = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The first `most` items, each as `show` gives it, and a count of the rest. */
function listSome(items, most, show, between = ", ") {
  const shown = Array.from(items.slice(0, most), (item, place) => (place ? [between, show(item)] : show(item)));
  return items.length > most ? [shown, `${between}… ${formatNumber(items.length - most)} more`] : shown;
}

// --- Chances of a mine, as `rank_risks` in page.py supplies them ---

export class Risks {
  constructor(data, { symbols }) {
    Object.assign(this, data);
    const rounded = (value, rank) => rank && Math.min(99, Math.max(1, Math.round(100 * value)));
    this.percents = Uint8Array.from(this.values, rounded);
    this.safestCells = [];
    for (let index = 0; index < this.ranks.length; index++) if (this.isSafest(index)) this.safestCells.push(index);
    // While some cell is certainly safe, no guess is a good move.
    this.nextMoves = this.certainlySafe ? [] : this.safestCells;
    for (let index = 0; this.certainlySafe && index < symbols.length; index++) {
      if (symbols[index] === SAFE) this.nextMoves.push(index);
    }
  }

  /** The rounded chance of an undecided cell, or 0 for any other cell. */
  percentAt(index) {
    return this.percents[this.ranks[index]];
  }

  isSafest(index) {
    return this.ranks[index] > 0 && this.ranks[index] <= this.safestRank;
  }

  /** The number of decimal places that the error bound leaves. */
  get #places() {
    return -Math.ceil(Math.log10(this.errorBound));
  }

  /** A chance with all its known digits. Rounding adds half a unit of the last digit to the error. */
  format(chance) {
    return this.errorBound ? `${chance.toFixed(this.#places)} ± 2e-${this.#places}` : String(chance);
  }

  /** The same as a short percentage, unless that would read as a certainty. */
  inPercent(chance) {
    const text = (100 * chance).toFixed(2);
    return text === "0.00" || text === "100.00" ? "" : ` (about ${Number(text)}%)`;
  }

  get precision() {
    if (this.errorBound) return `Point at it for more digits: they are from floating point, within 1e-${this.#places}.`;
    return "Point at it for the exact value, to 15 places.";
  }

  get summary() {
    const { safest, certainlySafe, safestCells } = this;
    return [
      `Safest guess: ${pluralise(safest, "cell")} with a chance of ${this.format(this.least)}`,
      this.errorBound ? ", or too near it to tell apart" : "",
      safestCells.length < safest ? `; ${formatNumber(safestCells.length)} in this window.` : ".",
      certainlySafe ? ` No guess is needed yet: the board has ${pluralise(certainlySafe, "certainly safe cell")}.` : "",
    ].join("");
  }
}

// --- Signals and wires in a sentence ---
//
// A signal's name is a button that chooses it.

const MAX_OPERANDS = 8;
const MAX_DEPTH = 3; // of a helper wire's formula

export const busName = (session, bus) => button("name", () => session.choose(bus), bus.name);
const signalName = (session, signal) => busName(session, session.circuit.busOf(signal));

/** A gate in terms of its operands. A negated nameless gate is spelt out, since that is how a NAND is stored. */
function definition(session, signal) {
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
  return listSome(operands, MAX_OPERANDS, named, SIGNS[operator]);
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

  return listSome(wiring.gates.operandsOf(wire), MAX_OPERANDS >> depth || 1, operand, SIGNS[operator]);
}

/** A literal's subject: the `signal` of the circuit if it has one, or else its `wire`. It is negated if `flip`. */
function subjectOf({ wiring }, literal) {
  const wire = signalOf(literal);
  const [signal = NONE] = wiring.signalsOn(wire);
  return { wire, signal, flip: isNegated(signal === NONE ? literal : literal ^ wiring.carriers[signal]) };
}

function subjectName(session, { wire, signal }) {
  if (signal !== NONE) return signalName(session, signal);
  if (wire === CONSTANT_WIRE) return "the constant";
  if (session.wiring.gates.operators[wire] === INPUT) return "a signal of the layout's own";
  return element("i", { className: "helper" }, helperFormula(session, wire, 0));
}

/** The subject's value, or null on a page without controls. It comes from the circuit, and not from the board. */
function subjectValue({ values, wireValues }, { wire, signal }) {
  if (!values) return null;
  return signal === NONE ? valueIn(wireValues, 2 * wire) : values[signal];
}

/** "x is 1", or just the name where values are unknown. */
function nameWithValue(session, subject) {
  const value = subjectValue(session, subject);
  return [subjectName(session, subject), value === null ? [] : [" is ", bold(String(value))]];
}

/** A sentence on what a wire without a name belongs to, or nothing if that is unknown or obvious. */
function describeOrigin(session, { wire, signal }) {
  const { circuit, wiring } = session;
  if (signal !== NONE) {
    const readers = circuit.names.has(signal) || signal === circuit.goal ? [] : circuit.namedReaders(signal);
    const names = listSome(readers, 3, (reader) => signalName(session, reader));
    return readers.length ? [" It has no name in the file, and feeds ", names, "."] : [];
  }
  const origin = wiring.origins[wire];
  // A piece of a nameless gate is a piece of any name on the same wire, such as the NAND around an AND.
  const called = origin === NONE ? NONE : (wiring.signalsOn(signalOf(wiring.carriers[origin]))[0] ?? origin);
  const whole = called === NONE ? null : signalName(session, circuit.names.has(origin) ? origin : called);
  if (wiring.kinships[wire] === KINSHIP.piece) return [" It is a piece of ", whole, "."];
  if (wiring.kinships[wire] !== KINSHIP.check) return [];
  if (whole) return [" It is part of the clauses that define the variable for ", whole, "."];
  return " It is part of the clauses that define the layout's variables.";
}

// --- The report on the chosen signal or word ---

const MAX_NAMES = 6;

/** What is required of an output, in words. On a free board, nothing must hold. */
export function describeRequirement(bus, { free }) {
  const value = requirement(bus);
  if (value === null) return "nothing required";
  return free ? `the goal is ${value}` : `must be ${value}`;
}

function describeKind(circuit, { name, bits: [{ signal }] }) {
  if (signal === circuit.goal) return "1 when every output is as required";
  const outputs = circuit.outputBits.filter((bit) => bit.signal === signal);
  const output = outputs.find((bit) => bit.name === name);
  const plainKind = circuit.isInput(signal) ? "input" : "gate";
  const kind = output && !(circuit.isInput(signal) && circuit.labels[signal] === name) ? "output" : plainKind;
  return output ? `${kind}, ${describeRequirement({ bits: [{ ...output, place: 0 }] }, circuit)}` : kind;
}

function describeMissingWire({ circuit, wiring, board, light }, signal) {
  const carrier = wiring.carriers[signal];
  if (light.cells.length) return "";
  if (signalOf(carrier) === CONSTANT_WIRE) return `It is ${carrier} for all inputs, so it has no wire.`;
  if (wiring.wireOf(signal) !== NONE) return "Its wire lies outside this window.";
  if (!circuit.isNeeded[signal]) return "No required output depends on it, and it has no wire.";
  const lack = board.isWhole ? "of its own: the layout merged it or folded it away" : "of its own in this window";
  return `It has no wire ${lack}.${light.pieces.length ? " Its operands are highlighted." : ""}`;
}

/** The other names of the signal, and those of the other signals on its wire. */
function aliasLines(session, { name, bits: [{ signal }] }) {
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
  return others.length ? [line(quiet("The same as "), listSome(others, MAX_NAMES, shown))] : [];
}

function signalReport(session, bus) {
  const { circuit } = session;
  const [{ signal }] = bus.bits;
  const readers = circuit.namedReaders(signal).filter((reader) => reader !== circuit.goal);
  const place = describeMissingWire(session, signal);
  return [
    ...(circuit.isInput(signal) ? [] : [line("= ", definition(session, signal))]),
    ...(place ? [line(place)] : []),
    ...aliasLines(session, bus),
    ...(readers.length
      ? [
          line(
            quiet("Feeds "),
            listSome(readers, MAX_NAMES, (reader) => signalName(session, reader)),
          ),
        ]
      : []),
  ];
}

function wordReport(session, { bits }) {
  const unlit = bits.filter((bit) => session.wiring.wireOf(bit.signal) === NONE).length;
  const shown = (bit) => busName(session, { ...session.circuit.busOf(bit.signal), name: bit.name });
  return [
    line(listSome(bits, 4 * MAX_NAMES, shown, " ")),
    ...(unlit ? [line(`${pluralise(unlit, "bit")} without a wire.`)] : []),
    ...(unlit < bits.length && !session.light.cells.length ? [line("Its wires lie outside this window.")] : []),
  ];
}

function flagLines(session) {
  const { flags } = session.light;
  const link = (index) => button("name", () => session.goTo(index), session.board.nameOf(index));
  return flags.length
    ? [line(`Enforced by ${pluralise(flags.length, "flag")}: `, listSome(flags, MAX_NAMES, link))]
    : [];
}

export function busReport(session) {
  const { chosen: bus, circuit, values, chosenInput } = session;
  if (!bus) return [hint("Click a cell or a name, or press / to search, and its wire lights up.")];
  if (bus.wire) {
    const subject = subjectOf(session, 2 * bus.wire);
    return [line(nameWithValue(session, subject), ".", describeOrigin(session, subject))];
  }
  const head = line(
    bold(element("bdi", {}, bus.name)),
    values ? [" is ", bold(String(busValue(bus, values)))] : [],
    quiet(" · ", bus.isWord ? pluralise(bus.bits.length, "bit") : describeKind(circuit, bus), " "),
    values && chosenInput !== null ? button("toggle", () => session.toggle(chosenInput), "Toggle") : [],
  );
  const lines = (bus.isWord ? wordReport : signalReport)(session, bus);
  return [head, ...lines.slice(0, 1), ...flagLines(session), ...lines.slice(1)]; // a gate's formula follows its name
}

// --- The report on one cell ---

const CONTENTS = { [COVERED]: "covered", [FLAG]: "flag", [MINE]: "mine", [SAFE]: "safe" };

function heading({ board, risks, wiring, shown, controls, held }, index, site) {
  const symbol = board.symbols[index];
  let content = CONTENTS[symbol] ?? `clue ${symbol}`;
  if (board.failedFlags.has(index)) content = "flag, but no mine";
  if (board.wrongClues.has(index)) content += ", which does not fit";
  if (symbol === MINE || symbol === SAFE) {
    if (held) content += " in the placement shown";
    else if (!controls && shown !== "solution") content += ", for certain";
  }
  const isOnTile = site?.distance === 0;
  const part = isOnTile ? site.tile.part : board.partNames[board.parts[index] - 1];
  const facts = [
    content,
    part && `part: ${part}`,
    isOnTile && site.tile.name !== part && `tile: ${site.tile.name}`,
    index === wiring?.output && "the output cell",
    risks?.isSafest(index) && "a safest guess",
  ];
  return line(bold(board.nameOf(index)), " ", facts.filter(Boolean).join(" · "));
}

/** The value that gives the cell a mine. */
const mineValue = (subject) => String(1 ^ subject.flip);

/** What an overlay's mine or tick says about the signal, on a page without controls. */
function inferredValue({ board, shown, controls }, index, subject) {
  const symbol = board.symbols[index];
  if (controls || (symbol !== MINE && symbol !== SAFE)) return [];
  const value = +(symbol === MINE) ^ subject.flip;
  return [" So it is ", bold(String(value)), shown === "solution" ? " in this solution." : " in every solution."];
}

function wireReport(session, index, literal) {
  const subject = subjectOf(session, literal);
  if (subject.wire === CONSTANT_WIRE) {
    return [line(`A constant: the inputs ${subject.flip ? "always" : "never"} put a mine here.`)];
  }
  const rule =
    session.board.symbols[index] === FLAG
      ? `The flag needs it to be ${mineValue(subject)}.`
      : `A mine here means ${mineValue(subject)}${subject.flip ? ": the cell carries its negation" : ""}.`;
  return [
    line(quiet("Wire: "), nameWithValue(session, subject), ".", describeOrigin(session, subject)),
    line(rule, inferredValue(session, index, subject)),
  ];
}

/** When an inner cell holds a mine, in terms of the tile's two signals. */
function innerRule(session, { cell, p, q }) {
  const [first, second] = [subjectOf(session, p), subjectOf(session, q)];
  if (cell.openStates) {
    const held = (subject) => subjectValue(session, subject) ^ subject.flip;
    const isOpenNow = session.values && (cell.openStates >> (held(first) + 2 * held(second))) & 1;
    if (isOpenNow) return "These inputs do not determine the cell. One of the tile's solutions is shown.";
    return "For some inputs the tile has several solutions, which differ here.";
  }
  if (cell.table === 0 || cell.table === ALWAYS)
    return `The inputs ${cell.table ? "always" : "never"} put a mine here.`;
  const states = [0, 1, 2, 3].filter((state) => (cell.table >> state) & 1);
  const pairs = states.map((state) => `${(state & 1) ^ first.flip} and ${(state >> 1) ^ second.flip}`);
  return `A mine here means that those two are ${pairs.join(", or ")}.`;
}

/** The signal that a gate makes, or the two that cross. */
function tileSubjects(session, { result, p, q }) {
  const both = [
    nameWithValue(session, subjectOf(session, p)),
    " and ",
    nameWithValue(session, subjectOf(session, q)),
    ".",
  ];
  if (result === NONE) return [line("Two wires meet in this tile: ", both)];
  const made = subjectOf(session, result);
  return [
    line("In a gate. Its result: ", nameWithValue(session, made), ".", describeOrigin(session, made)),
    line("It reads: ", both),
  ];
}

function tileReport(session, index, site) {
  if (site.distance > 0) {
    if (site.literal === NONE) return tileSubjects(session, site).slice(0, 1);
    const subject = subjectOf(session, site.literal);
    return [line(quiet("The nearest wire: "), nameWithValue(session, subject), ".", describeOrigin(session, subject))];
  }
  if (site.literal !== NONE) return wireReport(session, index, site.literal);
  return [...tileSubjects(session, site), line(innerRule(session, site))];
}

export function cellReport(session, index) {
  if (index === null) return [hint(`Point at a cell, tap it, or use ${session.keys ? "" : "Shift and "}the arrows.`)];
  const { risks } = session;
  const site = session.siteNear(index);
  const chance = risks?.values[risks.ranks[index]];
  return [
    heading(session, index, site),
    ...(chance ? [line("Chance of a mine: ", bold(risks.format(chance)), risks.inPercent(chance))] : []),
    ...(site ? tileReport(session, index, site) : []),
  ];
}

/** Why a flag or a clue fails, in a few words. */
export function failureText(session, index) {
  if (session.board.wrongClues.has(index)) return "the clue does not fit";
  const bits = session.wiring.flags.get(index) ?? [];
  const unmet = bits.filter((bit) => +bit.required !== session.values[bit.signal]);
  const outputs = [listSome(unmet, 3, (bit) => `${bit.name} must be ${+bit.required}`)].flat(Infinity).join("");
  if (outputs) return `the flag has no mine: ${outputs}`;
  const { literal } = session.siteNear(index);
  const subject = literal === NONE ? null : subjectOf(session, literal);
  if (!subject || subject.wire === CONSTANT_WIRE) return "the flag has no mine";
  const name = subjectName(session, subject);
  return `the flag needs ${name.textContent ?? name} to be ${mineValue(subject)}`;
}
