// A playable page: the reader's moves, and the help that says whether they were certain.
//
// A move that is not certain is held back while the page shows a placement that refutes it, so trying a cell gives
// nothing away. The reader's own flags are never taken as known mines. A long search runs in slices, and
// the reader's next move or request abandons it.

import { COVERED, FLAG, MINE, SAFE } from "./board.js";
import { bold, byId, pluralise } from "./reports.js";
import { Session } from "./session.js";
import { GaveUp, Placements } from "./solver.js";

const MIN_TAPPED_SIZE = 12; // pixels: a tap on a smaller cell zooms in
const ZOOMED_SIZE = 28;
const STEPS_PER_SLICE = 400_000; // the solver's steps between two turns of the event loop
const STEPS_PER_REQUEST = 150_000_000;

export class Game extends Session {
  isFlagging = false;
  held = null; // the move that is not known to be certain, with the `mines` that refute it once they are found
  lostAt = null;
  flags = new Set();
  history = []; // for each move, the cells that it opened and the flags before it
  #refuted = 0; // the number of moves that were tried and were not certain
  #placements = null;
  #timer = 0; // of the search's next slice, or 0 if no search is running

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

  /** A click or a tap. A long press flags the cell in either mode. */
  pick(index, isLong = false) {
    if (index === null) return this.held || this.#timer ? this.undo() : this.setCursor(null);
    if (this.view.size >= MIN_TAPPED_SIZE) return this.#try(index, isLong || this.isFlagging);
    this.view.zoom(ZOOMED_SIZE / this.view.size, this.view.pointOf(index)); // the cell stays under the finger
    this.setCursor(index);
  }

  enter() {
    this.#try(this.cursor, this.isFlagging);
  }

  flag(index) {
    this.#try(index, true);
  }

  /** Runs a generator that asks the solver and shows the answer. If it gives up, the page cannot tell `what`. */
  #search(generator, what) {
    let steps = 0;
    const runSlice = () => {
      try {
        for (const end = steps + STEPS_PER_SLICE; steps < end; ) {
          const { done, value } = generator.next();
          if (done) return;
          steps += value;
          if (steps > STEPS_PER_REQUEST) throw new GaveUp();
        }
      } catch (error) {
        if (!(error instanceof GaveUp)) throw error;
        this.#placements = null; // frees the learned clauses
        const remedy = this.held ? ' "Guess anyway" makes the move.' : "";
        return this.show("unmet", "The search gave up.", `The page cannot tell ${what}.${remedy}`);
      }
      if (!this.#timer) this.show("unmet", "Searching…", "Undo stops the search.", true);
      this.#timer = setTimeout(runSlice);
    };
    this.#stopSearch();
    runSlice();
  }

  #stopSearch() {
    clearTimeout(this.#timer);
    this.#timer = 0;
  }

  *#solver() {
    this.#placements ??= yield* new Placements().encode(this.board, this.cells);
    return this.#placements;
  }

  #try(index, isFlag) {
    if (index === null || this.#isOver) return;
    this.setCursor(index);
    if (this.cells[index] !== COVERED) return;
    const [move, name] = [{ index, isFlag }, this.board.nameOf(index)];
    if (this.flags.has(index) && isFlag) return this.#make(move, "", `The flag on ${name} is removed.`);
    if (this.flags.has(index)) {
      this.held = null;
      return this.show("unmet", "", `${name} has your flag. Remove it to open the cell.`);
    }
    if (!this.hasHelp) return this.#make(move, "", `${name} is ${isFlag ? "flagged" : "open"}.`);
    this.held = move;
    this.#search(this.#check(move, name), `whether ${name} is certainly ${isFlag ? "a mine" : "safe"}`);
  }

  *#check(move, name) {
    const { index, isFlag } = move;
    const [claim, opposite] = isFlag ? ["a mine", "safe"] : ["safe", "a mine"];
    const solver = yield* this.#solver();
    const mines = yield* solver.withCell(index, !isFlag);
    if (!mines) return this.#make(move, "Right.", `${name} is certainly ${claim}.`);
    const isWrong = !(yield* solver.withCell(index, isFlag));
    Object.assign(move, { mines, isWrong });
    this.#refuted++;
    const fits = `fits every clue${this.board.mines === null ? "" : " and the total"}`;
    const rest = `${name} ${isWrong ? "is certainly" : "could be"} ${opposite}, as in the placement now shown`;
    this.show("broken", isWrong ? "Wrong." : "Not certain.", `${rest}, which ${fits}. Undo hides it.`);
  }

  /** Makes the move that is held back. */
  insist() {
    if (!this.held) return;
    const { isFlag, isWrong, mines } = this.held;
    const outcome = isFlag ? `That flag is ${isWrong ? "wrong" : "a guess"}.` : "It was safe, but that was luck.";
    this.#make(this.held, "", mines ? outcome : "The page cannot tell whether that move was certain.");
  }

  get #isOver() {
    return this.lostAt !== null || (!this.safeLeft && this.history.at(-1)?.opened.length > 0);
  }

  #make({ index, isFlag }, head, rest) {
    const move = { opened: [], flags: new Set(this.flags) };
    this.history.push(move);
    this.held = null;
    if (isFlag) {
      if (!this.flags.delete(index)) this.flags.add(index);
    } else if (this.hiddenMines[index]) {
      this.lostAt = index;
      return this.show(
        "broken",
        "A mine.",
        `${this.board.nameOf(index)} held a mine, so the game is lost. Undo takes the move back.`,
      );
    } else this.#open(index, move.opened);
    if (this.#isOver) this.show("", "You have won.", `${rest} Every safe cell is open.`);
    else this.show(head ? "" : "unmet", head, rest);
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
    const isPending = this.held || this.#timer;
    if (!isPending && !this.history.length) return;
    if (!isPending) {
      const { opened, flags } = this.history.pop();
      for (const index of opened) this.cells[index] = COVERED;
      Object.assign(this, { flags, lostAt: null, safeLeft: this.safeLeft + opened.length });
      if (opened.length) this.#placements = null;
    }
    this.held = null;
    this.show("unmet", "", isPending ? "This is the position again." : "The move is taken back.");
  }

  hint() {
    if (!this.hasHelp || this.#isOver) return;
    this.held = null;
    this.#search(this.#findHint(), "whether a cell is certain");
  }

  /** Goes to a safe cell, or else to a mine that has no flag. */
  *#findHint() {
    const solver = yield* this.#solver();
    const safe = yield* solver.certainCell(false, new Set());
    const index = safe ?? (yield* solver.certainCell(true, this.flags));
    if (index === null) {
      const none = this.flags.size ? "certainly safe, and none without a flag is certainly a mine" : "certain";
      return this.show("unmet", `No cell is ${none}.`, "Any move is a guess.");
    }
    this.goTo(index);
    const claim = safe === null ? "a mine. No cell is certainly safe" : "safe";
    this.show("", this.board.nameOf(index), `is certainly ${claim}.`);
  }

  /** Stops any search, draws the position with the placement that refutes a held move, and says what has happened. */
  show(className, head, rest, isSearching = false) {
    this.#stopSearch();
    const { board, cells, held, flags, lostAt } = this;
    const mines = held?.mines;
    board.symbols.set(cells);
    board.moved = mines ? [] : [...flags];
    board.hasMoved = new Uint8Array(cells.length);
    for (const index of board.moved) [board.symbols[index], board.hasMoved[index]] = [FLAG, 1];
    for (let index = 0; mines && index < cells.length; index++) {
      if (cells[index] === COVERED) board.symbols[index] = mines.has(index) ? MINE : SAFE;
    }
    if (lostAt !== null) board.symbols[lostAt] = MINE;
    this.failures = [mines ? held.index : lostAt].filter((index) => index !== null);

    Object.assign(byId("verdict"), { className, ariaBusy: String(isSearching) }).replaceChildren(bold(head), " ", rest);
    byId("undo").disabled = !held && !isSearching && !this.history.length;
    byId("insist").disabled = !held;
    byId("hint").disabled = this.#isOver;
    const left = board.mines === null || this.#isOver ? "" : `${pluralise(this.minesLeft - flags.size, "mine")} left, `;
    const refuted = this.#refuted ? `, ${this.#refuted} refuted` : "";
    byId("score").textContent = `${left}${pluralise(this.history.length, "move")} made${refuted}.`;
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
