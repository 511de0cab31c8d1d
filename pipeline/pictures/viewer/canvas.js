// Painting the board. The cost depends on the size of the canvas, and not on that of the board.

import { FLAG, SAFE } from "./board.js";

// --- Pixels ---
//
// Setting pixels is far quicker than drawing a shape for each of a million cells.

const scratch = document.createElement("canvas");
let image = null;

/** The colour that page.css gives a mark, as #rrggbb. */
const colourOf = (mark) => getComputedStyle(document.documentElement).getPropertyValue(`--${mark}`).trim();

/** Red, green and blue as one pixel of an image. */
const pixelOf = (colour, opacity = 1) => new Uint32Array(Uint8ClampedArray.of(...colour, 255 * opacity).buffer)[0];

function markPixel(mark, opacity) {
  const channels = colourOf(mark).match(/\w\w/g);
  return pixelOf(
    channels.map((digits) => Number.parseInt(digits, 16)),
    opacity,
  );
}

/** The mean of two pixels, all four bytes at once. */
const averagePixels = (one, other) => (one & other) + (((one ^ other) & 0xfefefefe) >>> 1);

/** A clear image, filled by `fill(pixels)`, is drawn over the whole view with one pixel to a CSS pixel. */
function drawPixels(context, { width, height }, fill) {
  if (image?.width !== width || image.height !== height) {
    image = new ImageData(width, height);
    Object.assign(scratch, { width, height });
  }
  fill(new Uint32Array(image.data.buffer).fill(0));
  scratch.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(scratch, 0, 0);
}

// --- Cells ---

const MIN_DRAWN_SIZE = 7; // pixels: a smaller cell is drawn as a plain colour
const FONT = '"DejaVu Sans", Verdana, sans-serif';
const CELL_SIDE = 16; // of a cell, in the units of its shapes
const [SYMBOLS, PARTS, PERCENTS] = [16, 16, 100]; // a cell's kind is a number with these three digits

const mix = (one, other, share) => one.map((value, channel) => value + (other[channel] - value) * share);
const css = (colour) => `rgb(${colour.map(Math.round)})`;

class CellPainter {
  #pixels = new Uint32Array(SYMBOLS * PARTS * PERCENTS); // by kind
  #sprites = new Map(); // by kind, and whether the cell has just changed
  #spriteSide = 0;

  constructor(session) {
    this.session = session;
  }

  /** A number that is the same for cells that look the same. */
  #kindAt(index) {
    const { board, risks, isTinted } = this.session;
    const part = isTinted ? board.parts[index] : 0;
    return ((risks ? risks.percentAt(index) : 0) * PARTS + part) * SYMBOLS + board.symbols[index] - SAFE;
  }

  #digitsOf(kind) {
    const rest = Math.floor(kind / SYMBOLS);
    return { symbol: (kind % SYMBOLS) + SAFE, part: rest % PARTS, percent: Math.floor(rest / PARTS) };
  }

  #face(plain, { part, percent }) {
    const { stops, tints, tint } = this.session.look;
    const upper = +(percent > 50);
    const base = percent ? mix(stops[upper], stops[upper + 1], percent / 50 - upper) : plain;
    return part ? mix(base, tints[part - 1], tint) : base;
  }

  draw(context) {
    if (this.session.view.size >= MIN_DRAWN_SIZE) this.#drawNear(context);
    else drawPixels(context, this.session.view, (pixels) => this.#sample(pixels));
  }

  #drawNear(context) {
    const { view, board } = this.session;
    const side = Math.ceil(view.size * devicePixelRatio);
    if (side !== this.#spriteSide) this.#sprites.clear();
    this.#spriteSide = side;
    const first = (offset) => Math.max(0, Math.floor(-offset / view.size));
    const edge = (offset, cells) => Math.round((offset + cells * view.size) * devicePixelRatio) / devicePixelRatio;
    for (let row = first(view.y); row < board.rows && edge(view.y, row) < view.height; row++) {
      const [top, bottom] = [edge(view.y, row), edge(view.y, row + 1)];
      for (let col = first(view.x); col < board.cols && edge(view.x, col) < view.width; col++) {
        const kind = this.#kindAt(row * board.cols + col);
        const hasMoved = board.hasMoved?.[row * board.cols + col] ?? 0;
        const key = 2 * kind + hasMoved;
        if (!this.#sprites.has(key)) this.#sprites.set(key, this.#sprite(this.#digitsOf(kind), hasMoved, side));
        const left = edge(view.x, col);
        context.drawImage(this.#sprites.get(key), left, top, edge(view.x, col + 1) - left, bottom - top);
      }
    }
  }

  #sprite(digits, hasMoved, side) {
    const { look, controls } = this.session;
    const { symbol, percent } = digits;
    const sprite = Object.assign(document.createElement("canvas"), { width: side, height: side });
    const context = sprite.getContext("2d");
    context.scale(side / CELL_SIDE, side / CELL_SIDE);
    context.fillStyle = hasMoved ? colourOf("moved") : css(this.#face(symbol < 0 ? look.raised : look.open, digits));
    context.fillRect(0, 0, CELL_SIDE, CELL_SIDE);
    const marks = controls && symbol === SAFE ? [] : (look.marks[symbol] ?? []); // ticks would distract from the mines
    for (const { colour, points, radius } of [...(symbol < 0 ? look.bevel : look.grid), ...marks]) {
      context.fillStyle = css(colour);
      context.beginPath();
      if (radius) context.arc(...points[0], radius, 0, 2 * Math.PI);
      else for (const point of points) context.lineTo(...point);
      context.fill();
    }
    if (symbol > 0 || percent) {
      const height = percent ? 7.5 : 12;
      Object.assign(context, { font: `bold ${height}px ${FONT}`, textAlign: "center" });
      context.fillStyle = percent ? "black" : css(look.clues[symbol]);
      context.fillText(percent || symbol, CELL_SIDE / 2, CELL_SIDE / 2 + 0.36 * height);
    }
    return sprite;
  }

  #pixelAt(index) {
    const kind = this.#kindAt(index);
    if (!this.#pixels[kind]) {
      const { distant, open, light } = this.session.look;
      const digits = this.#digitsOf(kind);
      this.#pixels[kind] = pixelOf(this.#face(distant[digits.symbol] ?? (digits.symbol ? open : light), digits));
    }
    return this.#pixels[kind];
  }

  /** Each pixel takes the colour of the cells under two points of it, which reduces moiré from the tiles. */
  #sample(pixels) {
    const { view, board } = this.session;
    const under = (pixel, offset, count) => {
      const cells = [0.25, 0.75].map((within) => Math.floor((pixel + within - offset) / view.size));
      return cells[1] < 0 || cells[0] >= count ? null : cells.map((cell) => Math.max(0, Math.min(count - 1, cell)));
    };
    const columns = Array.from({ length: view.width }, (_, x) => under(x, view.x, board.cols));
    for (let y = 0; y < view.height; y++) {
      const rows = under(y, view.y, board.rows);
      if (!rows) continue;
      const [upper, lower] = rows.map((row) => row * board.cols);
      for (let x = 0; x < view.width; x++) {
        const cols = columns[x];
        if (cols)
          pixels[y * view.width + x] = averagePixels(this.#pixelAt(upper + cols[0]), this.#pixelAt(lower + cols[1]));
      }
    }
  }
}

// --- Labels of the inputs and the output cell, which `make_tags` in images.py has made short and distinct ---

const TAG_HEIGHT = 16; // pixels, as are the next two
const TAG_PADDING = 4;
const TAG_GAP = 4;
const MAX_CELLS_HIDDEN = 14; // along a row

/**
 * The middle of a tag for the cell at `point`: above the cell and within the window's width. From so far away that it
 * would hide much there, it stands beside a whole board if there is room, and else is left out unless it `isWanted`.
 */
function placeTag(view, point, half, gap, isWanted) {
  const { board, size } = view;
  const [west, east] = [Math.max(0, view.x), Math.min(view.width, view.x + board.cols * size)];
  const above = {
    x: Math.max(west + half, Math.min(east - half, point.x)),
    y: point.y - (size + TAG_HEIGHT) / 2 - gap,
  };
  if (above.y < view.y || 2 * half <= MAX_CELLS_HIDDEN * size) return above;
  const x = point.x - west < east - point.x ? west - half - gap : east + half + gap;
  if (board.isWhole && x >= half && x <= view.width - half) return { x, y: point.y, isAside: true };
  return isWanted ? above : null;
}

/** A tag that would run into another is left out. That of the cursor's cell comes first. */
function drawLabels(context, view, cursor) {
  const { board } = view;
  const placed = [];
  Object.assign(context, { font: `bold 11px ${FONT}`, textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { strokeStyle: "black", lineWidth: 1 });
  const labels = board.labels.map(({ row, col, text }) => ({ index: board.indexAt(row, col), text }));
  for (const { index, text } of [...labels.filter((label) => label.index === cursor), ...labels]) {
    const point = view.pointOf(index);
    if (!view.shows(point)) continue;
    const half = context.measureText(text).width / 2 + TAG_PADDING;
    const gap = TAG_GAP + (board.symbols[index] === FLAG ? MIN_RING : 0); // a flag may get a ring
    const place = placeTag(view, point, half, gap, index === cursor);
    if (!place) continue;
    const { x, y, isAside } = place;
    if (placed.some((other) => Math.abs(y - other.y) <= TAG_HEIGHT && Math.abs(x - other.x) <= half + other.half))
      continue;
    placed.push({ x, y, half });
    if (isAside) context.stroke(new Path2D(`M${x} ${y}H${point.x}`));
    context.fillStyle = "black";
    context.fillRect(x - half, y - TAG_HEIGHT / 2, 2 * half, TAG_HEIGHT);
    context.fillStyle = "white";
    context.fillText(text, x, y + 1);
  }
}

// --- Marks on top of the cells ---
//
// Each has a minimum size, so that it shows at every zoom.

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

/** An outline around each cell in sight, with a white `edge`. Of those that would coincide, one is drawn. */
function drawOutlines(context, view, indices, colour, edge, trace) {
  const drawn = new Set();
  context.beginPath();
  for (const index of indices) {
    const point = view.pointOf(index);
    const spot = Math.floor(point.y / MIN_DRAWN_SIZE) * view.width + Math.floor(point.x / MIN_DRAWN_SIZE);
    if (!view.shows(point, view.size) || drawn.has(spot)) continue;
    drawn.add(spot);
    trace(point);
  }
  const lineWidth = Math.max(2, Math.min(3, view.size / 8));
  Object.assign(context, { strokeStyle: "white", lineWidth: lineWidth + 2 * edge }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth }).stroke();
}

function drawRings(context, view, indices, colour) {
  const radius = (indices.length > MANY_RINGS ? MIN_RING / 3 : MIN_RING) + 0.6 * view.size;
  drawOutlines(context, view, indices, colour, 1, ({ x, y }) => {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  });
}

function drawBoxes(context, view, indices, colour, gap, edge = 1) {
  const side = Math.max(MIN_RING, view.size - 1) + 2 * gap;
  drawOutlines(context, view, indices, colour, edge, ({ x, y }) =>
    context.rect(x - side / 2, y - side / 2, side, side),
  );
}

/** Zoomed out, a patch hides its cell. Zoomed in, it only tints it, so that mines and clues stay readable. */
function drawPatches(context, { view, board, light, failures }) {
  const isNear = view.size >= MIN_DRAWN_SIZE;
  const isLit = light.cells.length > 0 || light.pieces.length > 0;
  const solid = isNear ? OPACITY.near : 1;
  const layers = [
    [isNear ? [] : board.moved, "moved", isLit ? OPACITY.near : 1, 1], // zoomed in, that is the cell's background
    [light.pieces, "piece", OPACITY.halo, WIRE_CELLS],
    [light.cells, "wire", OPACITY.halo, WIRE_CELLS],
    [light.pieces, "piece", solid, 1],
    [light.cells, "wire", solid, 1],
    [failures ?? [], "failure", solid, 1],
  ].filter(([indices]) => indices.length);
  if (!layers.length) return;

  const bleed = isNear ? 0 : MIN_PATCH;
  context.save();
  context.beginPath();
  context.rect(view.x - bleed, view.y - bleed, board.cols * view.size + 2 * bleed, board.rows * view.size + 2 * bleed);
  context.clip();
  if (isLit) {
    context.fillStyle = `rgb(255 255 255 / ${OPACITY.veil})`; // fades the rest of the board
    context.fillRect(0, 0, view.width, view.height);
  }
  if (isNear) context.globalCompositeOperation = "multiply";
  drawPixels(context, view, (pixels) => {
    for (const [indices, mark, opacity, cells] of layers)
      putPatches(pixels, view, indices, markPixel(mark, opacity), cells);
  });
  context.restore();
}

function drawMarks(context, session) {
  const { view, risks, failures, cursor, isTinted } = session;
  drawPatches(context, session);
  if (session.keys && view.size >= MIN_DRAWN_SIZE) {
    // A player needs to read the clues around a cell, so these outlines keep to its border.
    if (cursor !== null) drawBoxes(context, view, [cursor], "black", 0, 0);
    return drawBoxes(context, view, failures, colourOf("failure"), 0, 0);
  }
  if (risks) drawBoxes(context, view, risks.safestCells, colourOf("safest"), 0);
  drawRings(context, view, session.light.flags, colourOf("wire"));
  if (cursor !== null) drawBoxes(context, view, [cursor], "black", CURSOR_GAP);
  if (isTinted) drawLabels(context, view, cursor);
  drawRings(context, view, failures ?? [], colourOf("failure"));
}

// --- The canvas ---
//
// It keeps the size of its box, and is repainted at most once a frame.

export function startCanvas(session, canvas) {
  const { view } = session;
  const painter = new CellPainter(session);
  let frame = 0;
  let painted = {};

  function paint() {
    canvas.width = Math.round(view.width * devicePixelRatio);
    canvas.height = Math.round(view.height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    painter.draw(context);
    drawMarks(context, session);
  }

  function repaint() {
    painted = { cursor: session.cursor, light: session.light };
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(paint);
  }

  session.on(["inputs", "view"], repaint);
  session.on(["focus"], () => {
    if (painted.cursor !== session.cursor || painted.light !== session.light) repaint(); // pointing changes no pixel
  });
  const measure = () => view.resize(canvas.clientWidth, canvas.clientHeight);
  new ResizeObserver(measure).observe(canvas);
  measure();
}
