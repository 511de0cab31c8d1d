// What the page says about one cell.

import { COVERED, FLAG, MINE, SAFE } from "./board.js";
import { bold, hint, line, quiet } from "./dom.js";
import { belonging, subjectName, subjectOf, subjectValue, withValue } from "./phrases.js";
import { CONSTANT_WIRE, NONE } from "./wiring.js";

const CONTENTS = { [COVERED]: "covered", [FLAG]: "flag", [MINE]: "mine", [SAFE]: "safe" };
const ALWAYS = 0b1111;

function heading({ board, risks, wiring, shown, controls }, index, site) {
  const symbol = board.symbols[index];
  let content = CONTENTS[symbol] ?? `clue ${symbol}`;
  if (board.failedFlags.has(index)) content = "flag, but no mine";
  if (board.wrongClues.has(index)) content += ", which does not fit";
  if (!controls && shown !== "solution" && (symbol === MINE || symbol === SAFE)) content += ", for certain";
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
function inference({ board, shown, controls }, index, subject) {
  const symbol = board.symbols[index];
  if (controls || (symbol !== MINE && symbol !== SAFE)) return [];
  const value = +(symbol === MINE) ^ subject.flip;
  return [" So it is ", bold(String(value)), shown === "solution" ? " in this solution." : " in every solution."];
}

function onWire(session, index, literal) {
  const subject = subjectOf(session, literal);
  if (subject.wire === CONSTANT_WIRE) {
    return [line(`A constant: the inputs ${subject.flip ? "always" : "never"} put a mine here.`)];
  }
  const rule =
    session.board.symbols[index] === FLAG
      ? `The flag needs it to be ${mineValue(subject)}.`
      : `A mine here means ${mineValue(subject)}${subject.flip ? ": the cell carries its negation" : ""}.`;
  return [
    line(quiet("Wire: "), withValue(session, subject), ".", belonging(session, subject)),
    line(rule, inference(session, index, subject)),
  ];
}

/** When an inner cell holds a mine, in terms of the tile's two signals. */
function innerRule(session, { cell, p, q }) {
  const [first, second] = [subjectOf(session, p), subjectOf(session, q)];
  if (cell.openStates) {
    const held = (subject) => subjectValue(session, subject) ^ subject.flip;
    const isOpenNow = session.values && (cell.openStates >> (held(first) + 2 * held(second))) & 1;
    if (isOpenNow) return "These inputs leave the cell open: the tile has another solution, and this is one.";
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
  const both = [withValue(session, subjectOf(session, p)), " and ", withValue(session, subjectOf(session, q)), "."];
  if (result === NONE) return [line("Two wires meet in this tile: ", both)];
  const made = subjectOf(session, result);
  return [
    line("In a gate. Its result: ", withValue(session, made), ".", belonging(session, made)),
    line("It reads: ", both),
  ];
}

function onTile(session, index, site) {
  if (site.distance > 0) {
    if (site.literal === NONE) return tileSubjects(session, site).slice(0, 1);
    const subject = subjectOf(session, site.literal);
    return [line(quiet("The nearest wire: "), withValue(session, subject), ".", belonging(session, subject))];
  }
  if (site.literal !== NONE) return onWire(session, index, site.literal);
  return [...tileSubjects(session, site), line(innerRule(session, site))];
}

export function cellReport(session, index) {
  if (index === null) return [hint("Point at a cell, tap it, or use Shift and the arrows.")];
  const { risks } = session;
  const site = session.siteNear(index);
  const chance = risks?.values[risks.ranks[index]];
  return [
    heading(session, index, site),
    ...(chance ? [line("Chance of a mine: ", bold(risks.written(chance)), risks.inPercent(chance))] : []),
    ...(site ? onTile(session, index, site) : []),
  ];
}

/** Why a flag or a clue fails, in a few words. */
export function failureText(session, index) {
  if (session.board.wrongClues.has(index)) return "the clue does not fit";
  const { literal } = session.siteNear(index);
  const subject = literal === NONE ? null : subjectOf(session, literal);
  if (!subject || subject.wire === CONSTANT_WIRE) return "the flag has no mine";
  const name = subjectName(session, subject);
  return `the flag needs ${name.textContent ?? name} to be ${mineValue(subject)}`;
}
