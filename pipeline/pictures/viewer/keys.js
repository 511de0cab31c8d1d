// The keyboard. Its keys work wherever the focus is, except in a text field. page.html lists them.

import { byId } from "./dom.js";

export const ZOOM_STEP = 1.5;
const PAN_SHARE = 1 / 4; // of the canvas
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

const isField = (target) => target.matches("input:not([type=checkbox])");

function moveCursor(session, [down, right]) {
  const { board, view, cursor } = session;
  if (cursor === null || !view.shows(view.pointOf(cursor))) return session.setCursor(view.middleCell);
  const [row, col] = board.placeOf(cursor);
  session.setCursor(board.indexAt(row + down, col + right) ?? cursor);
  view.follow(session.cursor);
}

function stepThroughInputs(session, step) {
  const count = session.circuit?.inputBits.length;
  if (!count) return;
  const from = session.chosenInput ?? (step > 0 ? -1 : 0);
  session.choose(session.circuit.busOf((from + step + count) % count));
}

export function startKeys(session) {
  const { view } = session;
  const actions = {
    "+": () => session.zoom(ZOOM_STEP),
    "=": () => session.zoom(ZOOM_STEP),
    "-": () => session.zoom(1 / ZOOM_STEP),
    0: () => view.fit(),
    f: () => view.fit(),
    "/": () => byId("search")?.focus(),
    "[": () => stepThroughInputs(session, -1),
    "]": () => stepThroughInputs(session, 1),
    t: () => session.controls && session.chosenInput !== null && session.toggle(session.chosenInput),
    s: () => session.loadSolution(),
    n: () => session.goToNext(),
    "?": () => byId("keys").showModal(),
    escape: () => session.pick(null),
  };

  function actionFor({ key, target, shiftKey }) {
    if (isField(target)) return key === "Escape" ? () => byId("board").focus() : null;
    if (key === "Enter") return target.matches("body, canvas") ? () => session.pick(session.cursor) : null;
    const arrow = ARROWS[key];
    if (!arrow) return actions[key.toLowerCase()];
    if (shiftKey) return () => moveCursor(session, arrow);
    return () => view.pan(-arrow[1] * PAN_SHARE * view.width, -arrow[0] * PAN_SHARE * view.height);
  }

  document.addEventListener("keydown", (event) => {
    // Many keyboards type [ and ] with AltGr, which comes as Ctrl and Alt together, or with Alt.
    const isBracket = event.altKey && "[]".includes(event.key);
    const isBrowsers = (event.ctrlKey || event.metaKey || event.altKey) && !isBracket;
    const action = isBrowsers || event.defaultPrevented || byId("keys").open ? null : actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** Makes a long list one stop for Tab, with the arrows to move inside it. Call it again when the list is refilled. */
export function makeOneTabStop(list) {
  const stops = [...list.querySelectorAll("button, input")];
  let current = stops[0];
  for (const stop of stops) stop.tabIndex = stop === current ? 0 : -1;

  function remember({ target }) {
    if (!stops.includes(target)) return;
    current.tabIndex = -1;
    current = target;
    current.tabIndex = 0;
  }

  for (const stop of stops) stop.onfocus = remember;
  list.onkeydown = (event) => {
    const [down, right] = ARROWS[event.key] ?? [];
    if (event.shiftKey || event.altKey || !(down || (right && !isField(event.target)))) return;
    event.preventDefault();
    if (right) return stops[stops.indexOf(event.target) + right]?.focus();
    const row = event.target.closest(".list > *");
    const next = down > 0 ? row.nextElementSibling : row.previousElementSibling;
    (next?.querySelector("input, button") ?? next)?.focus();
  };
}
