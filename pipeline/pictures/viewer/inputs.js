// The controls for the inputs: a box for each bit, a number for each word, and the button that loads a solution.

import { bitIn, busValue, parsed } from "./buses.js";
import { byId, element, hint, number } from "./dom.js";
import { makeOneTabStop } from "./keys.js";
import { busName } from "./phrases.js";

const MAX_ROWS = 5000; // more would make the page slow, and are found by search

function checkbox(session, { name, signal }) {
  const box = element("input", { type: "checkbox", title: name, ariaLabel: name, autocomplete: "off" });
  box.onchange = () => session.toggle(signal);
  session.on(["inputs"], () => {
    box.checked = session.inputs[signal] === 1;
  });
  return box;
}

/** A number counts when it is entered, so that the mines that moved are those of one change. */
function numberField(session, bus) {
  const field = element("input", { type: "text", ariaLabel: bus.name, inputMode: "numeric", autocomplete: "off" });
  const remark = element("span", { className: "complaint", role: "alert" });

  function complain(text) {
    remark.textContent = text ?? "";
    field.ariaInvalid = String(Boolean(text));
    if (text) remark.scrollIntoView({ block: "nearest" });
  }

  function show() {
    field.value = busValue(bus, session.inputs);
    complain(null);
  }

  field.oninput = () => complain(field.value.trim() ? parsed(bus, field.value).complaint : null);
  field.onchange = () => {
    const { value, complaint } = parsed(bus, field.value);
    if (complaint) return complain(complaint);
    const inputs = session.inputs.slice();
    for (const bit of bus.bits) inputs[bit.signal] = bitIn(value, bit);
    session.setInputs(inputs);
  };
  field.onblur = show;
  session.on(["inputs"], show);
  return element("span", { className: "field" }, field, remark);
}

function inputRow(session, bus) {
  const boxes = bus.bits.map((bit) => checkbox(session, bit));
  if (!bus.isWord) return element("div", { className: "row lone" }, boxes, busName(session, bus));
  const bits = element("span", { className: "bits" }, boxes);
  return element("div", { className: "row" }, busName(session, bus), numberField(session, bus), bits);
}

/** What the button says if it has nothing to load, and why. A free board has a solution for any inputs. */
function refusal({ prospect }, { free }) {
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
  if (more > 0) list.append(hint(`${number(more)} more: search for one to toggle it.`));
  if (!circuit.inputs.length) list.append(hint("The circuit has no inputs."));
  makeOneTabStop(list);

  byId("clear").onclick = () => session.setInputs(session.inputs.map(() => 0));
  byId("solve").onclick = () => session.loadSolution();
  if (!controls.offer.inputs) {
    byId("solve").disabled = true;
    [byId("solve").textContent, byId("offer").textContent] = refusal(controls.offer, circuit);
  }
}
