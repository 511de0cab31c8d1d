// Paints the tags of the inputs and of the output cell. pictures/images.py has made them short and distinct.

import { FONT } from "./cells.js";

const HEIGHT = 16; // pixels, as are the next two
const PADDING = 4;
const GAP = 4;
const MAX_CELLS_HIDDEN = 14; // along a row

/**
 * The middle of a tag for the cell at `point`: above the cell and within the window's width. From so far away that it
 * would hide much there, it stands beside a whole board if there is room, and else is left out unless it `isWanted`.
 */
function placeFor(view, point, half, isWanted) {
  const { board, size } = view;
  const [west, east] = [Math.max(0, view.x), Math.min(view.width, view.x + board.cols * size)];
  const above = { x: Math.max(west + half, Math.min(east - half, point.x)), y: point.y - (size + HEIGHT) / 2 - GAP };
  if (above.y < view.y || 2 * half <= MAX_CELLS_HIDDEN * size) return above;
  const x = point.x - west < east - point.x ? west - half - GAP : east + half + GAP;
  if (board.isWhole && x >= half && x <= view.width - half) return { x, y: point.y, isAside: true };
  return isWanted ? above : null;
}

/** A tag that would run into another is left out. That of the cursor's cell comes first. */
export function drawLabels(pen, view, cursor) {
  const { board } = view;
  const placed = [];
  Object.assign(pen, { font: `bold 11px ${FONT}`, textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { strokeStyle: "black", lineWidth: 1 });
  const labels = board.labels.map(({ row, col, text }) => ({ index: board.indexAt(row, col), text }));
  for (const { index, text } of [...labels.filter((label) => label.index === cursor), ...labels]) {
    const point = view.pointOf(index);
    if (!view.shows(point)) continue;
    const half = pen.measureText(text).width / 2 + PADDING;
    const place = placeFor(view, point, half, index === cursor);
    if (!place) continue;
    const { x, y, isAside } = place;
    if (placed.some((other) => Math.abs(y - other.y) <= HEIGHT && Math.abs(x - other.x) <= half + other.half)) continue;
    placed.push({ x, y, half });
    if (isAside) pen.stroke(new Path2D(`M${x} ${y}H${point.x}`));
    pen.fillStyle = "black";
    pen.fillRect(x - half, y - HEIGHT / 2, 2 * half, HEIGHT);
    pen.fillStyle = "white";
    pen.fillText(text, x, y + 1);
  }
}
