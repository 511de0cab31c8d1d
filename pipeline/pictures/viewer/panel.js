// Everything around the canvas: the inputs, the results, the search field, the buttons and the key.

import { bitIn, busValue, isMet, largestValue, parseBusValue, requirement, singleBitBus } from "./circuit.js";
import { makeOneTabStop, ZOOM_STEP } from "./controls.js";
import {
  bold,
  busName,
  busReport,
  button,
  byId,
  cellReport,
  describeRequirement,
  element,
  failureText,
  formatNumber,
  hint,
  pluralise,
  quiet,
} from "./reports.js";

// --- Inputs: a box for each bit, a number for each word, and the button that loads a solution ---

const TYPING_PAUSE_MS = 700;
const MAX_ROWS = 5000; // more would make the page slow, and are found by search

function checkbox(session, { name, signal }) {
  const box = element("input", { type: "checkbox", title: name, ariaLabel: name, autocomplete: "off" });
  box.onchange = () => session.toggle(signal);
  session.on(["inputs"], () => {
    box.checked = session.inputs[signal] === 1;
  });
  return box;
}

/** A number takes effect when it is entered or typing pauses, so that the cells marked as changed are those of one step. */
function numberField(session, bus) {
  const field = element("input", { type: "text", ariaLabel: bus.name, inputMode: "numeric", autocomplete: "off" });
  const message = element("span", { className: "complaint", role: "alert" });
  let timer = 0;

  function showError(text) {
    message.textContent = text ?? "";
    field.ariaInvalid = String(Boolean(text));
    if (text) message.scrollIntoView({ block: "nearest" });
  }

  function show() {
    clearTimeout(timer);
    const value = busValue(bus, session.inputs);
    if (document.activeElement !== field || parseBusValue(bus, field.value).value !== value) field.value = value;
    showError(null);
  }

  function apply() {
    const { value, error } = parseBusValue(bus, field.value);
    if (error) return showError(error);
    const inputs = session.inputs.slice();
    for (const bit of bus.bits) inputs[bit.signal] = bitIn(value, bit);
    if (value === busValue(bus, session.inputs)) showVerdict(session);
    else session.setInputs(inputs);
  }

  field.oninput = () => {
    clearTimeout(timer);
    showError(field.value.trim() ? parseBusValue(bus, field.value).error : null);
    showVerdict(session, { className: "unmet", head: "Pending.", rest: "The number is still being typed." });
    if (field.value.trim()) timer = setTimeout(apply, TYPING_PAUSE_MS);
  };
  field.onchange = apply;
  field.onblur = () => {
    show();
    showVerdict(session);
  };
  session.on(["inputs"], show);
  return element("span", { className: "field" }, field, message);
}

function inputRow(session, bus) {
  const boxes = bus.bits.map((bit) => checkbox(session, bit));
  if (!bus.isWord) return element("div", { className: "row lone" }, boxes, busName(session, bus));
  const bits = element("span", { className: "bits" }, boxes);
  return element("div", { className: "row" }, busName(session, bus), numberField(session, bus), bits);
}

/** What the button says if it has nothing to load, and why. A free board has a solution for any inputs. */
function noSolutionText({ prospect }, { free }) {
  if (prospect === "unfit")
    return ["No solution found", "The inputs that were found meet the goal, but not this board."];
  if (prospect === "none") {
    return free ? ["Goal out of reach", "No inputs meet the goal."] : ["No solution exists", ""];
  }
  const remedy = free ? "" : " Render with --solution to search for longer.";
  return ["Search gave up", `A short search did not settle whether any inputs meet the goal.${remedy}`];
}

export function startInputs(session) {
  const { circuit, controls } = session;
  const list = byId("inputs");
  for (const bus of circuit.inputs.slice(0, MAX_ROWS)) list.append(inputRow(session, bus));
  const more = circuit.inputs.length - MAX_ROWS;
  if (more > 0) list.append(hint(`${formatNumber(more)} more: search for one to toggle it.`));
  if (!circuit.inputs.length) list.append(hint("The circuit has no inputs."));
  makeOneTabStop(list);

  byId("clear").onclick = () => session.setInputs(session.inputs.map(() => 0));
  byId("solve").onclick = () => session.loadSolution();
  if (!controls.offer.inputs) {
    byId("solve").disabled = true;
    [byId("solve").textContent, byId("offer").textContent] = noSolutionText(controls.offer, circuit);
  }
}

// --- Results: the verdict, the outputs and the list of failures ---

const MAX_FAILURES_LISTED = 50;

/** The verdict's CSS class, `head` and `rest`. For a window, it claims only what the window or the circuit shows. */
function verdict({ board, circuit, values }) {
  const unmet = circuit.outputs.filter((bus) => !isMet(bus, values));
  const where = board.isWhole ? "" : " in this window";
  const broken = (rest) => ({ className: "broken", head: "Not a solution.", rest });
  if (board.wrongClues.size) return broken(`Wrong: ${pluralise(board.wrongClues.size, "clue")}${where}.`);
  if (board.failedFlags.size || (unmet.length && !circuit.free)) {
    const flags = `${pluralise(board.failedFlags.size, "flag")}${where} would hold no mine`;
    return broken(
      `${flags}, and ${pluralise(unmet.length, "output")} ${unmet.length === 1 ? "is" : "are"} not as required.`,
    );
  }
  if (board.isWhole && board.mines !== null && board.minesPlaced !== board.mines) {
    return broken(
      `Every clue fits, but there are ${formatNumber(board.minesPlaced)} mines, not ${formatNumber(board.mines)}.`,
    );
  }
  const head = board.isWhole ? "A solution." : "This window fits.";
  if (!circuit.free) return { className: "", head, rest: "Every output is as required, and every flag has its mine." };
  if (unmet.length) return { className: "unmet", head, rest: "The outputs miss the goal, so the output cell is safe." };
  return { className: "", head, rest: "The outputs meet the goal, so the output cell holds a mine." };
}

function showVerdict(session, { className, head, rest } = verdict(session)) {
  byId("verdict").className = className;
  byId("verdict").replaceChildren(bold(head), " ", rest);
}

export function startVerdict(session) {
  session.on(["inputs"], () => showVerdict(session));
}

function outputRow(session, bus, need) {
  const row = element("div", { className: "row" }, busName(session, bus));
  if (session.controls) {
    const value = element("span");
    const room = element("span", { className: "value" }, value);
    const sign = element("span", { className: "sign" });
    const isRequired = requirement(bus) !== null;
    room.dataset.widest = `= ${largestValue(bus)}`;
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
  const outputs = [...circuit.fixedWords, ...circuit.outputs].sort((one, other) => isRequired(other) - isRequired(one));
  for (const bus of outputs) list.append(outputRow(session, bus, describeRequirement(bus, circuit)));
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
    if (more)
      rows.push(button("failure-link", () => goPastList(session), `${formatNumber(more)} more: go to the next`));
    if (!rows.length)
      rows.push(hint(board.isWhole ? "No flag or clue fails." : "No flag or clue in this window fails."));
    byId("failures").replaceChildren(...rows);
    makeOneTabStop(byId("failures"));
    for (const count of document.querySelectorAll(".failure-count")) {
      count.textContent = failures.length ? `(${formatNumber(failures.length)})` : "";
    }
  });
}

function goPastList(session) {
  const unlisted = session.failures.subarray(MAX_FAILURES_LISTED);
  session.goTo(unlisted.find((index) => index > session.cursor) ?? unlisted[0]);
}

// --- Search ---
//
// It finds an input, output, word or gate by any part of its name, and a gate without a name by its label.

const MAX_MATCHES = 30;

/** An entry for each name. A single signal gets its bus only when it is shown. */
function searchEntries(circuit) {
  const entries = [];
  const seen = new Set();

  function add(kind, name, target) {
    const key = `${target.signal ?? target.bus.bits.map((bit) => bit.signal)} ${name}`;
    if (!seen.has(key)) entries.push({ kind, name, folded: name.toLowerCase(), ...target });
    seen.add(key);
  }

  const kinds = { input: circuit.inputs, output: circuit.outputs, word: [...circuit.compared, ...circuit.words] };
  for (const [kind, buses] of Object.entries(kinds)) {
    for (const bus of buses) if (bus.isWord) add(kind, bus.name, { bus });
  }
  for (const { name, signal } of circuit.inputBits) add("input", name, { signal });
  for (const { name, signal } of circuit.outputBits) add("output", name, { signal });
  for (const [signal, names] of circuit.names) for (const name of names) add("gate", name, { signal });
  circuit.labels.forEach((label, signal) => {
    if (!circuit.names.has(signal)) add("unnamed", label, { signal });
  });
  return entries;
}

/** The exact name comes first, then those that differ only in case, those that start so, and the rest. */
function rankMatches(entries, text) {
  const folded = text.toLowerCase();
  const tests = [
    ({ name }) => name === text,
    (entry) => entry.folded === folded,
    (entry) => entry.folded.startsWith(folded),
    () => true,
  ];
  const ranks = tests.map(() => []);
  for (const entry of entries)
    if (entry.folded.includes(folded)) ranks[tests.findIndex((test) => test(entry))].push(entry);
  return ranks.flat();
}

export function startSearch(session) {
  const [field, list] = [byId("search"), byId("matches")];
  let entries = null;
  let options = [];
  let current = 0;

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    field.ariaExpanded = String(isOpen);
  }

  function highlight(place) {
    current = (place + options.length) % options.length;
    for (const option of options) option.ariaSelected = String(option === options[current]);
    field.setAttribute("aria-activedescendant", options[current]?.id ?? "");
    options[current]?.scrollIntoView({ block: "nearest" });
  }

  function optionFor({ kind, name, signal, bus = singleBitBus(name, signal) }, place) {
    const value = session.values ? ` = ${busValue(bus, session.values)}` : "";
    const onclick = () => {
      session.choose(bus);
      field.value = "";
      byId("board").focus();
    };
    const properties = { id: `match-${place}`, role: "option", onclick };
    return element("li", properties, element("bdi", {}, name), value, quiet(` · ${kind}`));
  }

  function refresh() {
    entries ??= searchEntries(session.circuit);
    const matches = rankMatches(entries, field.value.trim());
    options = matches.slice(0, MAX_MATCHES).map(optionFor);
    const more = matches.length - options.length;
    const message = more ? `${formatNumber(more)} more: type more of the name.` : "No name matches.";
    list.replaceChildren(
      ...options,
      ...(more || !matches.length ? [element("li", { className: "quiet" }, message)] : []),
    );
    setOpen(true);
    highlight(0);
  }

  field.oninput = field.onfocus = refresh;
  field.onblur = () => setOpen(false);
  list.onmousedown = (event) => event.preventDefault(); // which would blur the field before the click
  field.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (step) highlight(current + step);
    else options[current]?.click();
  };
}

// --- What every page has: its buttons, the reports under the board, the key and the tabs ---

export function startButtons(session) {
  byId("in").onclick = () => session.zoom(ZOOM_STEP);
  byId("out").onclick = () => session.zoom(1 / ZOOM_STEP);
  byId("fit").onclick = () => session.view.fit();
  byId("help").onclick = () => byId("keys").showModal();
  byId("close").onclick = () => byId("keys").close();
  byId("tint")?.addEventListener("change", ({ target }) => session.setTinted(target.checked));
}

/** If the focus was on a button that is replaced, it goes to that button's successor, or else to the board. */
function refill(box, lines) {
  const focused = box.contains(document.activeElement) ? document.activeElement : null;
  box.replaceChildren(...lines);
  box.scrollTop = box.parentNode.scrollTop = 0;
  if (focused) ((focused.matches(".toggle") && box.querySelector(".toggle")) || byId("board")).focus();
}

export function startReports(session) {
  let reported = {};

  function report(isStale) {
    const { chosen } = session;
    const index = session.hovered ?? session.cursor;
    if (isStale || index !== reported.index) refill(byId("cell"), cellReport(session, index));
    if (session.circuit && (isStale || chosen !== reported.chosen)) refill(byId("chosen"), busReport(session));
    reported = { index, chosen };
  }

  session.on(["inputs"], () => report(true));
  session.on(["focus"], () => report(false));
  report(true);
}

export function fillKey(session) {
  const { board, risks } = session;
  const size = `${formatNumber(board.wholeRows)} × ${formatNumber(board.wholeCols)} cells`;
  const window = `Cells ${board.nameOf(0)} to ${board.nameOf(board.symbols.length - 1)} of `;
  const total = board.mines === null ? "" : `, with ${pluralise(board.mines, "mine")}`;
  byId("size").textContent = `${board.isWhole ? "" : window}${size}${total}.`;
  if (!risks) return;
  byId("precision").textContent = risks.precision;
  byId("safest").textContent = risks.summary;
  byId("next-safest").hidden = !risks.nextMoves.length;
  byId("next-safest").textContent = `Show the next ${risks.certainlySafe ? "safe cell" : "safest guess"}`;
  byId("next-safest").onclick = () => session.goToNext();
}

export function startTabs() {
  const tabs = document.querySelectorAll("[data-tab]");
  for (const tab of tabs) {
    tab.onclick = () => {
      for (const other of tabs) {
        other.ariaPressed = String(other === tab);
        byId(`${other.dataset.tab}-section`).classList.toggle("open", other === tab);
      }
    };
  }
}
