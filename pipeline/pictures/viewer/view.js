// Which part of the board is on the canvas. `x` and `y` are where the window's corner is, and `size` is a cell's side,
// all in CSS pixels.

const MARGIN = 26; // around what is framed: room for a label
const MAX_SIZE = 96;
const MAX_FITTED_SIZE = 40;
const READABLE_SIZE = 22;
const KEPT_IN_SIGHT = 40; // pixels of the board, however far it is dragged

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export class View {
  x = 0;
  y = 0;
  size = 1;
  width = 1;
  height = 1;
  isFitted = true;

  constructor(board, onchange) {
    Object.assign(this, { board, onchange });
  }

  resize(width, height) {
    const { row, col } = this.middle;
    Object.assign(this, { width: Math.max(1, width), height: Math.max(1, height) });
    if (this.isFitted) this.fit();
    else this.centre(row, col, this.size);
  }

  /** In cells from the window's corner. */
  get middle() {
    return { row: (this.height / 2 - this.y) / this.size, col: (this.width / 2 - this.x) / this.size };
  }

  #sizeFor(rows, cols) {
    const room = (extent) => Math.max(extent / 2, extent - 2 * MARGIN);
    return Math.min(room(this.width) / cols, room(this.height) / rows);
  }

  get #fittedSize() {
    return Math.min(MAX_FITTED_SIZE, this.#sizeFor(this.board.rows, this.board.cols));
  }

  #allowed(size) {
    return clamp(size, this.#fittedSize / 2, MAX_SIZE);
  }

  #move(x, y, size, isFitted = false) {
    this.x = clamp(x, KEPT_IN_SIGHT - this.board.cols * size, this.width - KEPT_IN_SIGHT);
    this.y = clamp(y, KEPT_IN_SIGHT - this.board.rows * size, this.height - KEPT_IN_SIGHT);
    Object.assign(this, { size, isFitted });
    this.onchange();
  }

  centre(row, col, wantedSize, isFitted = false) {
    const size = this.#allowed(wantedSize);
    this.#move(this.width / 2 - col * size, this.height / 2 - row * size, size, isFitted);
  }

  fit() {
    this.centre(this.board.rows / 2, this.board.cols / 2, this.#fittedSize, true);
  }

  pan(right, down) {
    this.#move(this.x + right, this.y + down, this.size);
  }

  zoom(wantedFactor, { x, y } = { x: this.width / 2, y: this.height / 2 }) {
    const factor = this.#allowed(this.size * wantedFactor) / this.size;
    this.#move(x + (this.x - x) * factor, y + (this.y - y) * factor, this.size * factor);
  }

  /** Brings all these cells into sight, as large as is useful. */
  frame(indices) {
    const { cols } = this.board;
    let [top, left, bottom, right] = [Infinity, Infinity, 0, 0];
    for (const index of indices) {
      top = Math.min(top, Math.floor(index / cols));
      bottom = Math.max(bottom, Math.floor(index / cols) + 1);
      left = Math.min(left, index % cols);
      right = Math.max(right, (index % cols) + 1);
    }
    const size = Math.min(READABLE_SIZE, this.#sizeFor(bottom - top, right - left));
    if (size <= this.#fittedSize) this.fit();
    else this.centre((top + bottom) / 2, (left + right) / 2, size);
  }

  /** Pans no further than it must to show this cell. */
  follow(index) {
    const { x, y } = this.pointOf(index);
    const edge = Math.min(MARGIN + this.size / 2, this.width / 2, this.height / 2);
    const [right, down] = [clamp(x, edge, this.width - edge) - x, clamp(y, edge, this.height - edge) - y];
    if (right || down) this.pan(right, down);
  }

  /** The middle of a cell. */
  pointOf(index) {
    const { cols } = this.board;
    return { x: this.x + ((index % cols) + 0.5) * this.size, y: this.y + (Math.floor(index / cols) + 0.5) * this.size };
  }

  shows({ x, y }, margin = 0) {
    return x >= -margin && y >= -margin && x < this.width + margin && y < this.height + margin;
  }

  /** The cell at a point, or null. */
  indexAt({ x, y }) {
    const { top, left } = this.board;
    return this.board.indexAt(top + Math.floor((y - this.y) / this.size), left + Math.floor((x - this.x) / this.size));
  }

  /** The cell that is nearest to the middle of the canvas. */
  get middleCell() {
    const { rows, cols } = this.board;
    const { row, col } = this.middle;
    return clamp(Math.floor(row), 0, rows - 1) * cols + clamp(Math.floor(col), 0, cols - 1);
  }
}
