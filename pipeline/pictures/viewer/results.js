// What the inputs lead to: the verdict, the outputs and the list of failures.

import { needOf } from "./bus_report.js";
import { busValue, isMet, largest, requirement } from "./buses.js";
import { failureText } from "./cell_report.js";
import { bold, button, byId, counted, element, hint, number } from "./dom.js";
import { makeOneTabStop } from "./keys.js";
import { busName } from "./phrases.js";

const MAX_FAILURES_LISTED = 50;

/** A `mood` for its colour, a `head` and the `rest`. Of a window, it says only what the window or the circuit shows. */
function verdict({ board, circuit, values }) {
  const unmet = circuit.outputs.filter((bus) => !isMet(bus, values));
  const where = board.isWhole ? "" : " in this window";
  const broken = (rest) => ({ mood: "broken", head: "Not a solution.", rest });
  if (board.wrongClues.size) return broken(`Wrong: ${counted(board.wrongClues.size, "clue")}${where}.`);
  if (board.failedFlags.size || (unmet.length && !circuit.free)) {
    const flags = `${counted(board.failedFlags.size, "flag")}${where} would hold no mine`;
    return broken(
      `${flags}, and ${counted(unmet.length, "output")} ${unmet.length === 1 ? "is" : "are"} not as required.`,
    );
  }
  if (board.isWhole && board.mines !== null && board.minesPlaced !== board.mines) {
    return broken(`Every clue fits, but there are ${number(board.minesPlaced)} mines, not ${number(board.mines)}.`);
  }
  const head = board.isWhole ? "A solution." : "This window fits.";
  if (!circuit.free) return { mood: "", head, rest: "Every output is as required, and every flag has its mine." };
  if (unmet.length) return { mood: "unmet", head, rest: "The outputs miss the goal, so the output cell is safe." };
  return { mood: "", head, rest: "The outputs meet the goal, so the output cell holds a mine." };
}

export function startVerdict(session) {
  session.on(["inputs"], () => {
    const { mood, head, rest } = verdict(session);
    byId("verdict").className = mood;
    byId("verdict").replaceChildren(bold(head), " ", rest);
  });
}

function outputRow(session, bus, need) {
  const row = element("div", { className: "row" }, busName(session, bus));
  if (session.controls) {
    const value = element("span");
    const room = element("span", { className: "value" }, value);
    const sign = element("span", { className: "sign" });
    const isRequired = requirement(bus) !== null;
    room.dataset.widest = `= ${largest(bus)}`;
    row.prepend(sign);
    row.append(room);
    session.on(["inputs"], () => {
      const isFine = isMet(bus, session.values);
      value.textContent = `= ${busValue(bus, session.values)}`;
      sign.textContent = isRequired ? (isFine ? "✓" : "✗") : "";
      row.classList.toggle("unmet", !isFine);
    });
  }
  row.append(element("span", { className: "need" }, need));
  return row;
}

export function startOutputs(session) {
  const { circuit } = session;
  const list = byId("outputs");
  const isRequired = (bus) => +(requirement(bus) !== null);
  const outputs = [...circuit.outputs].sort((one, other) => isRequired(other) - isRequired(one));
  for (const bus of outputs) list.append(outputRow(session, bus, needOf(bus, circuit)));
  for (const bus of circuit.compared) list.append(outputRow(session, bus, "compared"));
  if (!list.children.length) list.append(hint("The circuit has no outputs."));
  makeOneTabStop(list);
}

export function startFailures(session) {
  const link = (index) =>
    button(
      "failure-link",
      () => session.goTo(index),
      bold(session.board.nameOf(index)),
      " ",
      failureText(session, index),
    );
  session.on(["inputs"], () => {
    const { failures, board } = session;
    const rows = Array.from(failures.slice(0, MAX_FAILURES_LISTED), link);
    const more = failures.length - rows.length;
    if (more) rows.push(button("failure-link", () => goPastList(session), `${number(more)} more: go to the next`));
    if (!rows.length)
      rows.push(hint(board.isWhole ? "No flag or clue fails." : "No flag or clue in this window fails."));
    byId("failures").replaceChildren(...rows);
    makeOneTabStop(byId("failures"));
    for (const count of document.querySelectorAll(".failure-count")) {
      count.textContent = failures.length ? `(${number(failures.length)})` : "";
    }
  });
}

function goPastList(session) {
  const unlisted = session.failures.subarray(MAX_FAILURES_LISTED);
  session.goTo(unlisted.find((index) => index > session.cursor) ?? unlisted[0]);
}
