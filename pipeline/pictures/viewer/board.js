// The cells of the window, and what is wrong with the mines that lie on them.
// A cell's index counts along the window's rows. Its place is its row and column on the whole board.

export const COVERED = -1;
export const FLAG = -2;
export const MINE = -3;
export const SAFE = -4;

const SHARE_TO_RECOUNT_ALL = 1 / 40; // of the cells: when so many have changed, one sweep is quicker

export class Board {
  moved = []; // the cells that the last change of inputs changed; `hasMoved` has a 1 at each
  failedFlags = new Set();
  wrongClues = new Set();
  #isCounted = false;

  constructor(data) {
    Object.assign(this, data, data.window);
    this.isWhole = this.rows === this.wholeRows && this.cols === this.wholeCols;
  }

  /** Null outside the window. */
  indexAt(row, col) {
    const down = row - this.top;
    const right = col - this.left;
    return down >= 0 && down < this.rows && right >= 0 && right < this.cols ? down * this.cols + right : null;
  }

  placeOf(index) {
    return [this.top + Math.floor(index / this.cols), this.left + (index % this.cols)];
  }

  nameOf(index) {
    return `[${this.placeOf(index).join(", ")}]`;
  }

  get failures() {
    return Int32Array.from([...this.failedFlags, ...this.wrongClues]).sort();
  }

  /** Moves the mines to where `lay(put)` puts them. The clues are counted again: the wiring's word is not taken. */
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

  /** The clues of a rectangle in the window, but for those with neighbours outside the window. */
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
