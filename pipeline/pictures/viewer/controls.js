// The keyboard, the mouse and touch.

import { byId } from "./reports.js";

// --- The keyboard ---
//
// Keys work wherever the focus is, except in a text field. page.html lists them.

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
    ...session.keys,
  };

  function actionFor({ key, target, shiftKey }) {
    if (isField(target)) return key === "Escape" ? () => byId("board").focus() : null;
    if (key === "Enter" || (key === " " && session.keys))
      return target.matches("body, canvas") && (() => session.enter());
    const arrow = ARROWS[key];
    if (!arrow) return actions[key.toLowerCase()];
    if (shiftKey || session.keys) return () => moveCursor(session, arrow);
    return () => view.pan(-arrow[1] * PAN_SHARE * view.width, -arrow[0] * PAN_SHARE * view.height);
  }

  document.addEventListener("keydown", (event) => {
    // Many keyboards type [ and ] with AltGr, which comes as Ctrl and Alt together, or with Alt.
    const isBracket = event.altKey && "[]".includes(event.key);
    const isBrowserShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !isBracket;
    const action = isBrowserShortcut || event.defaultPrevented || byId("keys").open ? null : actionFor(event);
    if (!action) return;
    event.preventDefault();
    const { cursor } = session;
    action();
    // Once a key has moved the cursor, Enter is meant for its cell, and not for a button that was used before.
    if (session.cursor !== cursor || ARROWS[event.key]) byId("board").focus({ preventScroll: true });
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

// --- Pointers on the canvas ---
//
// One pointer drags and two pinch. One that lifts where it came down picks a cell.

const LONG_PRESS_MS = 500;
const MAX_TAP_TRAVEL = 6; // pixels
const WHEEL_PER_E = { pixels: 400, lines: 15, trackpadPinch: 100 }; // how much scrolling zooms by a factor of e

const distanceBetween = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);

export function startGestures(session, canvas) {
  const { view } = session;
  const pointers = new Map(); // the point of each pointer that is down
  let tap = null; // where the only pointer came down, for as long as it may be a tap

  function pointOf(event) {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** The middle of the first two pointers, and their distance. */
  function measurePointers() {
    const [one, other = one] = pointers.values();
    return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, span: distanceBetween(one, other) };
  }

  canvas.onpointerdown = (event) => {
    if (event.button === 2) session.flag?.(view.indexAt(pointOf(event)));
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event));
    tap = pointers.size === 1 ? { ...pointOf(event), time: event.timeStamp } : null;
  };
  canvas.onpointermove = (event) => {
    const point = pointOf(event);
    if (!pointers.has(event.pointerId)) return session.hover(view.indexAt(point));
    if (tap && distanceBetween(tap, point) <= MAX_TAP_TRAVEL) return;
    tap = null;
    const before = measurePointers();
    pointers.set(event.pointerId, point);
    const after = measurePointers();
    view.pan(after.x - before.x, after.y - before.y);
    if (before.span && after.span) view.zoom(after.span / before.span, after);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (pointers.delete(event.pointerId) && tap && event.type === "pointerup") {
      session.pick(view.indexAt(tap), event.pointerType === "touch" && event.timeStamp - tap.time > LONG_PRESS_MS);
    }
    tap = null;
  };
  canvas.onpointerleave = () => session.hover(null);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const unit = event.deltaMode ? "lines" : event.ctrlKey ? "trackpadPinch" : "pixels";
    view.zoom(Math.exp(-event.deltaY / WHEEL_PER_E[unit]), pointOf(event));
  };
}
