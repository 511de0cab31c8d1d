// Paints what lies on top of the cells. Each mark has a least size, so that it shows at every zoom.

import { MIN_DRAWN_SIZE } from "./cells.js";
import { drawLabels } from "./labels.js";
import { colourOf, drawPixels, markPixel } from "./pixels.js";

const WIRE_CELLS = 3; // the width of a lit wire, which closes the gaps between its cells
const OPACITY = { halo: 0.3, near: 0.65, veil: 0.4 };
const MIN_PATCH = 2; // pixels
const MIN_RING = 9;
const MANY_RINGS = 40; // more are drawn small, or they would hide the board
const CURSOR_GAP = 4; // so that the cursor hides no other outline

/** Sets a square of pixels, so many `cells` wide, around each cell. */
function putPatches(pixels, view, indices, pixel, cells) {
  const { width, height, board } = view;
  const half = Math.max(MIN_PATCH, cells * view.size) / 2;
  for (const index of indices) {
    const row = Math.floor(index / board.cols);
    const x = view.x + (index - row * board.cols + 0.5) * view.size;
    const y = view.y + (row + 0.5) * view.size;
    const left = Math.max(0, Math.round(x - half));
    const right = Math.min(width, Math.round(x + half));
    const bottom = Math.min(height, Math.round(y + half));
    for (let line = Math.max(0, Math.round(y - half)); line < bottom; line++) {
      for (let at = left; at < right; at++) pixels[line * width + at] = pixel;
    }
  }
}

/** An outline around each cell in sight, edged in white. Of those that would coincide, one is drawn. */
function drawOutlines(pen, view, indices, colour, trace) {
  const drawn = new Set();
  pen.beginPath();
  for (const index of indices) {
    const point = view.pointOf(index);
    const spot = Math.floor(point.y / MIN_DRAWN_SIZE) * view.width + Math.floor(point.x / MIN_DRAWN_SIZE);
    if (!view.shows(point, view.size) || drawn.has(spot)) continue;
    drawn.add(spot);
    trace(point);
  }
  const lineWidth = Math.max(2, Math.min(3, view.size / 8));
  Object.assign(pen, { strokeStyle: "white", lineWidth: lineWidth + 2 }).stroke();
  Object.assign(pen, { strokeStyle: colour, lineWidth }).stroke();
}

function drawRings(pen, view, indices, colour) {
  const radius = (indices.length > MANY_RINGS ? MIN_RING / 3 : MIN_RING) + 0.6 * view.size;
  drawOutlines(pen, view, indices, colour, ({ x, y }) => {
    pen.moveTo(x + radius, y);
    pen.arc(x, y, radius, 0, 2 * Math.PI);
  });
}

function drawBoxes(pen, view, indices, colour, gap) {
  const side = Math.max(MIN_RING, view.size - 1) + 2 * gap;
  drawOutlines(pen, view, indices, colour, ({ x, y }) => pen.rect(x - side / 2, y - side / 2, side, side));
}

/** From afar a patch replaces what is under it. From near it only tints, so that mines and clues stay readable. */
function drawPatches(pen, { view, board, light, failures }) {
  const isNear = view.size >= MIN_DRAWN_SIZE;
  const isLit = light.cells.length > 0 || light.pieces.length > 0;
  const solid = isNear ? OPACITY.near : 1;
  const layers = [
    [isNear ? [] : board.moved, "moved", isLit ? OPACITY.near : 1, 1], // a near cell has that colour as its face
    [light.pieces, "piece", OPACITY.halo, WIRE_CELLS],
    [light.cells, "wire", OPACITY.halo, WIRE_CELLS],
    [light.pieces, "piece", solid, 1],
    [light.cells, "wire", solid, 1],
    [failures ?? [], "failure", solid, 1],
  ].filter(([indices]) => indices.length);
  if (!layers.length) return;

  const bleed = isNear ? 0 : MIN_PATCH;
  pen.save();
  pen.beginPath();
  pen.rect(view.x - bleed, view.y - bleed, board.cols * view.size + 2 * bleed, board.rows * view.size + 2 * bleed);
  pen.clip();
  if (isLit) {
    pen.fillStyle = `rgb(255 255 255 / ${OPACITY.veil})`; // the rest of the board steps back
    pen.fillRect(0, 0, view.width, view.height);
  }
  if (isNear) pen.globalCompositeOperation = "multiply";
  drawPixels(pen, view, (pixels) => {
    for (const [indices, mark, opacity, cells] of layers)
      putPatches(pixels, view, indices, markPixel(mark, opacity), cells);
  });
  pen.restore();
}

export function drawMarks(pen, session) {
  const { view, risks, failures, cursor, isTinted } = session;
  drawPatches(pen, session);
  if (risks) drawBoxes(pen, view, risks.safestCells, colourOf("safest"), 0);
  if (cursor !== null) drawBoxes(pen, view, [cursor], "black", CURSOR_GAP);
  if (isTinted) drawLabels(pen, view, cursor);
  drawRings(pen, view, failures ?? [], colourOf("failure"));
}
