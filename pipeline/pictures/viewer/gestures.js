// The mouse and fingers on the canvas. One pointer drags, two pinch, and one that lifts where it came down picks a cell.

const MAX_TAP_TRAVEL = 6; // pixels
const WHEEL_PER_E = { pixels: 400, lines: 15, trackpadPinch: 100 }; // the scroll that zooms by a factor of e

const apart = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);

export function startGestures(session, canvas) {
  const { view } = session;
  const held = new Map(); // the point of each pointer that is down
  let tap = null; // where the only pointer came down, for as long as it may be a tap

  function pointOf(event) {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** The middle of the first two pointers, and their distance. */
  function grip() {
    const [one, other = one] = held.values();
    return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, span: apart(one, other) };
  }

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, pointOf(event));
    tap = held.size === 1 ? pointOf(event) : null;
  };
  canvas.onpointermove = (event) => {
    const point = pointOf(event);
    if (!held.has(event.pointerId)) return session.hover(view.indexAt(point));
    if (tap && apart(tap, point) <= MAX_TAP_TRAVEL) return;
    tap = null;
    const before = grip();
    held.set(event.pointerId, point);
    const after = grip();
    view.pan(after.x - before.x, after.y - before.y);
    if (before.span && after.span) view.zoom(after.span / before.span, after);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (held.delete(event.pointerId) && tap && event.type === "pointerup") session.pick(view.indexAt(tap));
    tap = null;
  };
  canvas.onpointerleave = () => session.hover(null);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const unit = event.deltaMode ? "lines" : event.ctrlKey ? "trackpadPinch" : "pixels";
    view.zoom(Math.exp(-event.deltaY / WHEEL_PER_E[unit]), pointOf(event));
  };
}
