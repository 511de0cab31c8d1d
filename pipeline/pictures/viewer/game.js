// A playable page: the reader's moves, and the help that says whether they were certain.
//
// A move that is not certain is held back while the page shows a placement that refutes it, so trying a cell gives
// nothing away. The reader's own flags are never taken as known mines.

import { COVERED, FLAG, MINE, SAFE } from "./board.js";
import { bold, byId, pluralise } from "./reports.js";
import { Session } from "./session.js";
import { GaveUp, Placements } from "./solver.js";

const MIN_TAPPED_SIZE = 12; // pixels: a tap on a smaller cell zooms in
const ZOOMED_SIZE = 28;
const GAVE_UP = "The search gave up, so the page cannot tell";

export class Game extends Session {
  isFlagging = false;
  held = null; // the move that is not certain, with the `mines` that refute it
  lostAt = null;
  flags = new Set();
  history = []; // for each move, the cells that it opened and the flags before it
  #placements = null;

  constructor(data) {
    super(data);
    Object.assign(this, data.game, { cells: this.board.symbols.slice(), shown: "solution" });
    this.keys = {
      f: () => this.flag(this.cursor),
      u: () => this.undo(),
      h: () => this.hint(),
      g: () => this.insist(),
    };
  }

  pick(index) {
    if (index === null) return this.held ? this.undo() : this.setCursor(null);
    if (this.view.size >= MIN_TAPPED_SIZE) return this.#try(index, this.isFlagging);
    this.view.zoom(ZOOMED_SIZE / this.view.size, this.view.pointOf(index)); // the cell stays under the finger
    this.setCursor(index);
  }

  enter() {
    this.#try(this.cursor, false);
  }

  flag(index) {
    this.#try(index, true);
  }

  /** Asks the solver. The result is undefined if the page has no help, or the search gave up. */
  #ask(question) {
    try {
      this.#placements ??= this.hasHelp ? new Placements(this.board, this.cells) : null;
      return this.#placements ? question(this.#placements) : undefined;
    } catch (error) {
      if (!(error instanceof GaveUp)) throw error;
      this.#placements = null;
    }
  }

  #try(index, isFlag) {
    if (index === null || this.lostAt !== null) return;
    this.setCursor(index);
    if (this.cells[index] !== COVERED || (this.flags.has(index) && !isFlag)) return;
    const name = this.board.nameOf(index);
    if (this.flags.has(index)) return this.#make({ index, isFlag }, "", `The flag on ${name} is removed.`);
    const mines = this.#ask((placements) => placements.withCell(index, !isFlag));
    if (mines === null)
      return this.#make({ index, isFlag }, "Right.", `${name} is certainly ${isFlag ? "a mine" : "safe"}.`);
    if (!mines) return this.#make({ index, isFlag }, "", this.hasHelp ? `${GAVE_UP} whether that was certain.` : "");
    const isWrong = this.#ask((placements) => placements.withCell(index, isFlag)) === null;
    this.held = { index, isFlag, mines, isWrong };
    const [head, claim] = isWrong
      ? ["Wrong.", `is certainly ${isFlag ? "safe" : "a mine"}`]
      : ["Not certain.", `could be ${isFlag ? "safe" : "a mine"}`];
    const fits = `fits every clue${this.board.mines === null ? "" : " and the total"}`;
    this.show("broken", head, `${name} ${claim}, as in the placement now shown, which ${fits}. Undo hides it.`);
  }

  /** Makes the move that is held back. */
  insist() {
    if (!this.held) return;
    const { isFlag, isWrong } = this.held;
    const outcome = isWrong ? "That flag is wrong." : "That flag is a guess.";
    this.#make(this.held, "", isFlag ? outcome : "It was safe, but that was luck.");
  }

  #make({ index, isFlag }, head, rest) {
    const move = { opened: [], flags: new Set(this.flags) };
    this.history.push(move);
    this.held = null;
    if (isFlag) {
      if (!this.flags.delete(index)) this.flags.add(index);
    } else if (this.hiddenMines[index]) {
      this.lostAt = index;
      return this.show("broken", "A mine.", `${this.board.nameOf(index)} held a mine. Undo takes the move back.`);
    } else this.#open(index, move.opened);
    if (this.safeLeft) this.show(head ? "" : "unmet", head, rest);
    else this.show("", "You have won.", "Every safe cell is open.");
  }

  #open(first, opened) {
    const pending = [first];
    for (const index of pending) {
      if (this.cells[index] !== COVERED) continue;
      const around = this.board.neighboursOf(index);
      this.cells[index] = around.filter((other) => this.hiddenMines[other]).length;
      this.flags.delete(index);
      opened.push(index);
      if (!this.cells[index]) pending.push(...around);
    }
    this.safeLeft -= opened.length;
    this.#placements = null;
  }

  undo() {
    if (!this.held && !this.history.length) return;
    if (!this.held) {
      const { opened, flags } = this.history.pop();
      for (const index of opened) this.cells[index] = COVERED;
      Object.assign(this, { flags, lostAt: null, safeLeft: this.safeLeft + opened.length });
      this.#placements = null;
    }
    const text = this.held ? "This is the position again." : "The move is taken back.";
    this.held = null;
    this.show("unmet", "", text);
  }

  /** Goes to a safe cell, or else to a mine that has no flag. */
  hint() {
    if (!this.hasHelp || this.lostAt !== null) return;
    this.held = null;
    for (const isMine of [false, true]) {
      const index = this.#ask((placements) => placements.certainCell(isMine, isMine ? this.flags : new Set()));
      if (index === undefined) return this.show("unmet", "", `${GAVE_UP} whether a cell is certain.`);
      if (index === null) continue;
      this.goTo(index);
      return this.show(
        "",
        this.board.nameOf(index),
        `is certainly ${isMine ? "a mine. No cell is certainly safe" : "safe"}.`,
      );
    }
    const cells = this.flags.size
      ? "No cell is certainly safe, and no other is certainly a mine."
      : "No cell is certain.";
    this.show("unmet", cells, this.safeLeft ? "Any move is a guess." : "");
  }

  /** Draws the position, with the placement that refutes a held move, and says what has happened. */
  show(className, head, rest) {
    const { board, cells, held, flags, lostAt } = this;
    board.symbols.set(cells);
    board.moved = held ? [] : [...flags];
    board.hasMoved = new Uint8Array(cells.length);
    for (const index of board.moved) [board.symbols[index], board.hasMoved[index]] = [FLAG, 1];
    for (let index = 0; held && index < cells.length; index++) {
      if (cells[index] === COVERED) board.symbols[index] = held.mines.has(index) ? MINE : SAFE;
    }
    if (lostAt !== null) board.symbols[lostAt] = MINE;
    this.failures = [held?.index ?? lostAt].filter((index) => index !== null);

    byId("verdict").className = className;
    byId("verdict").replaceChildren(bold(head), " ", rest);
    byId("undo").disabled = !held && !this.history.length;
    byId("insist").disabled = !held;
    const mines = board.mines === null ? "" : `${pluralise(this.minesLeft - flags.size, "mine")} left, `;
    byId("score").textContent = `${mines}${pluralise(this.history.length, "move")} made.`;
    this.emit("inputs");
  }
}

export function startGame(game) {
  for (const id of ["undo", "hint", "insist"]) {
    byId(id).onclick = () => {
      game[id]();
      byId("board").focus({ preventScroll: true }); // the button may now be disabled, and Enter is to open a cell
    };
  }
  byId("flagging").onclick = ({ target }) => {
    game.isFlagging = !game.isFlagging;
    target.ariaPressed = String(game.isFlagging);
  };
  byId("board").oncontextmenu = (event) => event.preventDefault();
  document.addEventListener(
    "keydown",
    ({ key, ctrlKey, metaKey }) => key === "z" && (ctrlKey || metaKey) && game.undo(),
  );
  game.show(
    "unmet",
    "",
    "Open a cell that is certainly safe, or flag one that is certainly a mine. A click on small cells zooms in.",
  );
}
