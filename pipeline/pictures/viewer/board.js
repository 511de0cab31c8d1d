// The board's cells, the checks on the mines that lie on them, and the part of the board that is in view.

// --- The cells ---
//
// A cell's index counts along the rows of the window. Its place is its row and column on the whole board.

export const COVERED = -1;
export const FLAG = -2;
export const MINE = -3;
export const SAFE = -4;

const NEIGHBOURS = [0, 1, 2, 3, 5, 6, 7, 8].map((place) => [Math.floor(place / 3) - 1, (place % 3) - 1]);
const SHARE_TO_RECOUNT_ALL = 1 / 40; // when this share of the cells has changed, recounting all is quicker

export class Board {
  moved = []; // the cells that the last change of inputs changed; `hasMoved` has a 1 at each
  failedFlags = new Set();
  wrongClues = new Set();
  #isCounted = false;

  constructor(data) {
    Object.assign(this, data, data.window);
    this.isWhole = this.rows === this.wholeRows && this.cols === this.wholeCols;
  }

  /** The index of a cell, or null outside the window. */
  indexAt(row, col) {
    const down = row - this.top;
    const right = col - this.left;
    return down >= 0 && down < this.rows && right >= 0 && right < this.cols ? down * this.cols + right : null;
  }

  placeOf(index) {
    return [this.top + Math.floor(index / this.cols), this.left + (index % this.cols)];
  }

  neighboursOf(index) {
    const [row, col] = this.placeOf(index);
    return NEIGHBOURS.map(([down, right]) => this.indexAt(row + down, col + right)).filter((other) => other !== null);
  }

  nameOf(index) {
    return `[${this.placeOf(index).join(", ")}]`;
  }

  get failures() {
    return Int32Array.from([...this.failedFlags, ...this.wrongClues]).sort();
  }

  /** Moves the mines to where `lay(put)` puts them. It recounts the clues, instead of trusting the wiring. */
  layMines(lay) {
    if (!this.#isCounted) this.hasMine = this.#flags();
    const { symbols, hasMine } = this;
    const changed = [];
    lay((index, isMine) => {
      if (symbols[index] === FLAG) this.failedFlags[isMine ? "delete" : "add"](index);
      else symbols[index] = isMine ? MINE : SAFE;
      if (hasMine[index] !== isMine && this.#isCounted) changed.push(index);
      hasMine[index] = isMine;
    });
    this.moved = changed;
    this.hasMoved = new Uint8Array(symbols.length);
    for (const index of changed) this.hasMoved[index] = 1;
    if (this.#isCounted && changed.length < SHARE_TO_RECOUNT_ALL * symbols.length) this.#recountAround(changed);
    else this.#recount(0, 0, this.rows - 1, this.cols - 1);
    this.#isCounted = true;
  }

  #flags() {
    const isFlag = new Uint8Array(this.symbols.length);
    for (let index = 0; index < isFlag.length; index++) isFlag[index] = this.symbols[index] === FLAG ? 1 : 0;
    return isFlag;
  }

  get minesPlaced() {
    let total = 0;
    for (let index = 0; index < this.hasMine.length; index++) total += this.hasMine[index];
    return total;
  }

  #recountAround(indices) {
    for (const index of indices) {
      const row = Math.floor(index / this.cols);
      const col = index % this.cols;
      this.#recount(row - 1, col - 1, row + 1, col + 1);
    }
  }

  /** Checks the clues in a rectangle, except those with neighbours outside the window. */
  #recount(top, left, bottom, right) {
    const { rows, cols, symbols, hasMine, wrongClues } = this;
    const firstRow = Math.max(top, +(this.top > 0));
    const firstCol = Math.max(left, +(this.left > 0));
    const lastRow = Math.min(bottom, rows - 1 - (this.top + rows < this.wholeRows));
    const lastCol = Math.min(right, cols - 1 - (this.left + cols < this.wholeCols));
    const inColumn = (row, col) => {
      if (col < 0 || col >= cols) return 0;
      const index = row * cols + col;
      return (row > 0 ? hasMine[index - cols] : 0) + hasMine[index] + (row < rows - 1 ? hasMine[index + cols] : 0);
    };
    for (let row = firstRow; row <= lastRow; row++) {
      let behind = inColumn(row, firstCol - 1);
      let here = inColumn(row, firstCol);
      for (let col = firstCol; col <= lastCol; col++) {
        const ahead = inColumn(row, col + 1);
        const index = row * cols + col;
        if (symbols[index] >= 0 && symbols[index] !== behind + here + ahead) wrongClues.add(index);
        else if (wrongClues.size) wrongClues.delete(index);
        behind = here;
        here = ahead;
      }
    }
  }
}

// --- The view ---
//
// `x` and `y` are the position of the window's corner on the canvas, and `size` is the side of a cell, in CSS pixels.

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

  /** The centre of the canvas, in cells from the window's corner. */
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
