// Paints the cells themselves. The cost follows the size of the canvas, and not that of the board.

import { SAFE } from "./board.js";
import { colourOf, drawPixels, halfway, pixelOf } from "./pixels.js";

export const MIN_DRAWN_SIZE = 7; // pixels: a smaller cell is only a colour
export const FONT = '"DejaVu Sans", Verdana, sans-serif';
const SIDE = 16; // of a cell, in the units of its shapes
const [SYMBOLS, PARTS, PERCENTS] = [16, 16, 100]; // the digits of a cell's kind

const mixed = (one, other, share) => one.map((value, channel) => value + (other[channel] - value) * share);
const css = (colour) => `rgb(${colour.map(Math.round)})`;

export class CellPainter {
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
    const base = percent ? mixed(stops[upper], stops[upper + 1], percent / 50 - upper) : plain;
    return part ? mixed(base, tints[part - 1], tint) : base;
  }

  draw(pen) {
    if (this.session.view.size >= MIN_DRAWN_SIZE) this.#drawNear(pen);
    else drawPixels(pen, this.session.view, (pixels) => this.#sample(pixels));
  }

  #drawNear(pen) {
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
        pen.drawImage(this.#sprites.get(key), left, top, edge(view.x, col + 1) - left, bottom - top);
      }
    }
  }

  #sprite(digits, hasMoved, side) {
    const { look, controls } = this.session;
    const { symbol, percent } = digits;
    const sprite = Object.assign(document.createElement("canvas"), { width: side, height: side });
    const pen = sprite.getContext("2d");
    pen.scale(side / SIDE, side / SIDE);
    pen.fillStyle = hasMoved ? colourOf("moved") : css(this.#face(symbol < 0 ? look.raised : look.open, digits));
    pen.fillRect(0, 0, SIDE, SIDE);
    const marks = controls && symbol === SAFE ? [] : (look.marks[symbol] ?? []); // ticks would hide the pattern of mines
    for (const { colour, points, radius } of [...(symbol < 0 ? look.bevel : look.grid), ...marks]) {
      pen.fillStyle = css(colour);
      pen.beginPath();
      if (radius) pen.arc(...points[0], radius, 0, 2 * Math.PI);
      else for (const point of points) pen.lineTo(...point);
      pen.fill();
    }
    if (symbol > 0 || percent) {
      const height = percent ? 7.5 : 12;
      Object.assign(pen, { font: `bold ${height}px ${FONT}`, textAlign: "center" });
      pen.fillStyle = percent ? "black" : css(look.clues[symbol]);
      pen.fillText(percent || symbol, SIDE / 2, SIDE / 2 + 0.36 * height);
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

  /** Each pixel takes the colour of the cells under two points of it, which calms the pattern of the tiles. */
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
        if (cols) pixels[y * view.width + x] = halfway(this.#pixelAt(upper + cols[0]), this.#pixelAt(lower + cols[1]));
      }
    }
  }
}
