// The chances of a mine, as pictures/page.py ranks them, and how they are told.

import { counted, number } from "./dom.js";

export class Risks {
  constructor(data) {
    Object.assign(this, data);
    const rounded = (value, rank) => rank && Math.min(99, Math.max(1, Math.round(100 * value)));
    this.percents = Uint8Array.from(this.values, rounded);
    this.safestCells = [];
    for (let index = 0; index < this.ranks.length; index++) if (this.isSafest(index)) this.safestCells.push(index);
  }

  /** 0 for a cell that is not undecided. */
  percentAt(index) {
    return this.percents[this.ranks[index]];
  }

  isSafest(index) {
    return this.ranks[index] > 0 && this.ranks[index] <= this.safestRank;
  }

  /** The error bound, rounded up to a power of ten. */
  get #places() {
    return -Math.ceil(Math.log10(this.errorBound));
  }

  /** With all the digits that are known. Rounding adds half a unit of the last to the error. */
  written(chance) {
    return this.errorBound ? `${chance.toFixed(this.#places)} ± 2e-${this.#places}` : String(chance);
  }

  /** The same as a short percentage, unless that would read as a certainty. */
  inPercent(chance) {
    const text = (100 * chance).toFixed(2);
    return text === "0.00" || text === "100.00" ? "" : ` (about ${Number(text)}%)`;
  }

  get precision() {
    if (this.errorBound) return `Point at it for more digits: they are from floating point, within 1e-${this.#places}.`;
    return "Point at it for the exact value, to 15 places.";
  }

  get summary() {
    const { safest, certainlySafe, safestCells } = this;
    return [
      `Safest guess: ${counted(safest, "cell")} with a chance of ${this.written(this.least)}`,
      this.errorBound ? ", or too near it to tell apart" : "",
      safestCells.length < safest ? `; ${number(safestCells.length)} in this window.` : ".",
      certainlySafe ? ` No guess is needed yet: the board has ${counted(certainlySafe, "certainly safe cell")}.` : "",
    ].join("");
  }
}
