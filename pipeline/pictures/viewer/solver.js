// Finds placements of mines that fit a position, for the help on a playable page. It never sees the hidden mines.
//
// A search is a generator that yields the number of steps since its last yield, so that the caller can pause it. It may
// be abandoned at any yield. A step is about the work of one visit to a clause.

import { COVERED, FLAG } from "./board.js";

export class GaveUp extends Error {}

// --- A small SAT solver ---
//
// It learns a clause at the first unique implication point of each conflict, and decides the variable that was in a
// conflict most recently. Literal 2v is variable v, and 2v + 1 its negation.

const UNSET = 2;
const CONFLICTS_PER_RESTART = 100;
const STEPS_PER_YIELD = 10_000;
const STEPS_PER_NEW_CLAUSE = 30;

class SatSolver {
  phases = []; // the value to try first, which is the latest that the variable had
  #values = [];
  #levels = [];
  #reasons = [];
  #stamps = []; // a later one is decided first
  #order = []; // the variable of each stamp; an entry is out of date if its variable has a later one
  #nextStamp = 0; // every variable with a later stamp has a value
  #watchers = [];
  #trail = [];
  #decisions = []; // the length of the trail before each
  #propagated = 0;
  #steps = 0;

  addVariable() {
    this.#watchers.push([], []);
    for (const list of [this.phases, this.#levels, this.#stamps]) list.push(0);
    this.#reasons.push(null);
    const variable = this.#values.push(UNSET) - 1;
    this.#moveToFront(variable);
    return 2 * variable;
  }

  /** The clauses together must be satisfiable. */
  addClause(literals) {
    this.#backtrack(0);
    const open = [...new Set(literals)].filter((literal) => this.#valueOf(literal) !== 0);
    if (open.some((literal) => this.#valueOf(literal) === 1 || open.includes(literal ^ 1))) return;
    if (open.length === 1) this.#assign(open[0], null);
    else this.#watch(open);
  }

  /** Whether unit propagation alone makes the literal true. */
  implies(literal) {
    this.#backtrack(0);
    this.#propagate();
    return this.#valueOf(literal) === 1;
  }

  /** Makes the next search try these literals first. */
  prefer(literals) {
    this.#backtrack(0);
    for (const literal of literals)
      if (this.#values[literal >> 1] === UNSET) this.phases[literal >> 1] = 1 ^ (literal & 1);
  }

  /** Whether there is a model with these literals. If so, `phases` holds it. */
  *solve(assumptions) {
    this.#backtrack(0);
    for (let conflicts = 0; ; ) {
      if (this.#steps > STEPS_PER_YIELD) {
        yield this.#steps;
        this.#steps = 0;
      }
      const conflict = this.#propagate();
      if (conflict) {
        this.#learn(conflict);
        if (++conflicts % CONFLICTS_PER_RESTART === 0) this.#backtrack(0);
        continue;
      }
      const literal = assumptions[this.#decisions.length] ?? this.#nextDecision();
      if (literal === null || this.#valueOf(literal) === 0) return literal === null;
      this.#decisions.push(this.#trail.length);
      if (this.#valueOf(literal) !== 1) this.#assign(literal, null);
    }
  }

  /** 0 or 1, or a greater number if the literal has no value. */
  #valueOf(literal) {
    return this.#values[literal >> 1] ^ (literal & 1);
  }

  #assign(literal, reason) {
    const variable = literal >> 1;
    this.#values[variable] = this.phases[variable] = 1 ^ (literal & 1);
    this.#levels[variable] = this.#decisions.length;
    this.#reasons[variable] = reason;
    this.#trail.push(literal);
  }

  #watch(clause) {
    this.#watchers[clause[0]].push(clause);
    this.#watchers[clause[1]].push(clause);
  }

  #moveToFront(variable) {
    this.#nextStamp = this.#stamps[variable] = this.#order.push(variable) - 1;
  }

  #nextDecision() {
    for (; this.#nextStamp >= 0; this.#nextStamp--) {
      const variable = this.#order[this.#nextStamp];
      const isCurrent = this.#stamps[variable] === this.#nextStamp;
      if (isCurrent && this.#values[variable] === UNSET) return 2 * variable + (1 ^ this.phases[variable]);
      this.#steps++;
    }
    return null;
  }

  #backtrack(level) {
    if (this.#decisions.length <= level) return;
    for (const literal of this.#trail.splice(this.#decisions[level])) {
      this.#values[literal >> 1] = UNSET;
      this.#nextStamp = Math.max(this.#nextStamp, this.#stamps[literal >> 1]);
    }
    this.#decisions.length = level;
    this.#propagated = this.#trail.length;
  }

  /** Returns a clause that has become false, or null. A clause is watched by its first two literals. */
  #propagate() {
    while (this.#propagated < this.#trail.length) {
      const falsified = this.#trail[this.#propagated++] ^ 1;
      const clauses = this.#watchers[falsified];
      this.#steps += clauses.length;
      for (let at = clauses.length - 1; at >= 0; at--) {
        const clause = clauses[at];
        clause[0] ^= clause[1] ^ falsified; // the other watched literal
        clause[1] = falsified;
        if (this.#valueOf(clause[0]) === 1) continue;
        let other = 2;
        while (other < clause.length && this.#valueOf(clause[other]) === 0) other++;
        if (other < clause.length) {
          clause[1] = clause[other];
          clause[other] = falsified;
          this.#watchers[clause[1]].push(clause);
          clauses[at] = clauses.at(-1);
          clauses.pop();
        } else if (this.#valueOf(clause[0]) === 0) return clause;
        else this.#assign(clause[0], clause);
      }
    }
    return null;
  }

  #learn(conflict) {
    const levelOf = (literal) => this.#levels[literal >> 1];
    const [seen, earlier] = [new Set(), []];
    let [reason, at, unresolved] = [conflict, this.#trail.length, 0];
    do {
      for (const literal of reason) {
        if (seen.has(literal >> 1) || !levelOf(literal)) continue;
        seen.add(literal >> 1);
        if (levelOf(literal) === this.#decisions.length) unresolved++;
        else earlier.push(literal);
      }
      this.#steps += reason.length;
      do at--;
      while (!seen.has(this.#trail[at] >> 1));
      reason = this.#reasons[this.#trail[at] >> 1];
    } while (--unresolved);
    const clause = [this.#trail[at] ^ 1, ...earlier.sort((one, other) => levelOf(other) - levelOf(one))];
    this.#backtrack(earlier.length ? levelOf(clause[1]) : 0);
    for (const variable of seen) this.#moveToFront(variable);
    if (earlier.length) this.#watch(clause);
    this.#assign(clause[0], clause);
  }
}

// --- Placements ---
//
// The frontier is the covered cells beside a clue, and the interior is the rest. Each cell of the frontier has a
// literal. The interior takes the mines that the total leaves, so the total only bounds the frontier's mines. That
// bound is added when a model breaks it, which is rare before the end of a game.

const MAX_COUNTED_CELLS = 800; // the clauses that count the frontier's mines grow with its square

/** Every way to choose `size` of the items. */
const subsetsOf = (items, size) =>
  size ? items.flatMap((item, at) => subsetsOf(items.slice(at + 1), size - 1).map((rest) => [item, ...rest])) : [[]];

export class Placements {
  #solver = new SatSolver();
  #literals = new Map(); // of a mine, for each cell of the frontier
  #atLeast = null; // literal k says that the frontier has more than k mines
  #interior = [];
  #total = null; // of the mines under covered cells

  /** `cells` is a consistent position on `board`, with clues, covered cells and flags that are known to be mines. */
  *encode(board, cells) {
    const covered = [];
    let flags = 0;
    for (let index = 0; index < cells.length; index++) {
      if (cells[index] === COVERED) covered.push(index);
      flags += cells[index] === FLAG;
    }
    this.#total = board.mines === null ? null : board.mines - flags;
    // A depth-first order keeps neighbours together, which makes the count of their mines easier to reason about.
    const isAdded = new Uint8Array(cells.length);
    const pending = [...covered];
    while (pending.length) {
      yield STEPS_PER_NEW_CLAUSE;
      for (const clue of board.neighboursOf(pending.pop())) {
        if (cells[clue] < 0 || isAdded[clue]) continue;
        isAdded[clue] = 1;
        const around = board.neighboursOf(clue);
        const own = around.filter((index) => cells[index] === COVERED);
        yield* this.#addClue(own, cells[clue] - around.filter((index) => cells[index] === FLAG).length);
        pending.push(...own);
      }
    }
    this.#interior = covered.filter((index) => !this.#literals.has(index));
    return this;
  }

  *#addClue(indices, mines) {
    const areOpposite = indices.length === 2 && mines === 1; // as along a wire, whose cells then share a variable
    for (const [at, index] of indices.entries()) {
      if (this.#literals.has(index)) continue;
      const opposite = areOpposite ? this.#literals.get(indices[1 - at]) : undefined;
      this.#literals.set(index, opposite === undefined ? this.#solver.addVariable() : opposite ^ 1);
    }
    const literals = indices.map((index) => this.#literals.get(index));
    const negated = literals.map((literal) => literal ^ 1);
    const clauses = [...subsetsOf(negated, mines + 1), ...subsetsOf(literals, literals.length - mines + 1)];
    for (const clause of clauses) this.#solver.addClause(clause);
    yield clauses.length * STEPS_PER_NEW_CLAUSE;
  }

  /** A totalizer: literal k of the result is true exactly if more than k of these are. */
  *#count(literals) {
    if (literals.length < 2) return literals;
    const half = literals.length >> 1;
    const [left, right] = [yield* this.#count(literals.slice(0, half)), yield* this.#count(literals.slice(half))];
    const sums = literals.map(() => this.#solver.addVariable());
    const add = (...clause) => this.#solver.addClause(clause.filter((literal) => literal !== undefined));
    const not = (literal) => (literal === undefined ? literal : literal ^ 1);
    for (let one = 0; one <= left.length; one++) {
      for (let other = 0; other <= right.length; other++) {
        if (one + other) add(not(left[one - 1]), not(right[other - 1]), sums[one + other - 1]);
        if (one + other < sums.length) add(left[one], right[other], sums[one + other] ^ 1);
      }
      yield 2 * right.length * STEPS_PER_NEW_CLAUSE;
    }
    return sums;
  }

  #frontierMines() {
    const isTrue = (literal) => this.#solver.phases[literal >> 1] ^ (literal & 1);
    return [...this.#literals.keys()].filter((index) => isTrue(this.#literals.get(index)));
  }

  /** The mines of a placement that gives the cell this value, or null if there is none. It may throw GaveUp. */
  *withCell(index, isMine) {
    const literal = this.#literals.get(index);
    const assumptions = literal === undefined ? [] : [literal ^ !isMine];
    const own = literal === undefined && isMine ? [index] : [];
    if (!(yield* this.#solver.solve(assumptions))) return null;
    yield 3 * (this.#literals.size + this.#interior.length); // for the lists of cells
    if (this.#total === null) return new Set([...this.#frontierMines(), ...own]);

    const others = this.#interior.filter((other) => other !== index);
    const most = this.#total - own.length;
    const least = most - others.length;
    const found = this.#frontierMines().length;
    if (found < least || found > most) {
      if (most < 0 || least > this.#literals.size) return null;
      if (this.#literals.size > MAX_COUNTED_CELLS) throw new GaveUp();
      this.#atLeast ??= yield* this.#count([...this.#literals.values()]);
      if (least > 0) assumptions.push(this.#atLeast[least - 1]);
      if (most < this.#atLeast.length) assumptions.push(this.#atLeast[most] ^ 1);
      if (!(yield* this.#solver.solve(assumptions))) return null;
    }
    const frontier = this.#frontierMines();
    const left = most - frontier.length;
    const spread = Array.from({ length: left }, (_, number) => others[Math.floor((number * others.length) / left)]);
    return new Set([...frontier, ...own, ...spread]);
  }

  /** A cell outside `known` that has this value in every placement, or null. One that needs no search comes first. */
  *certainCell(isMine, known) {
    const isNew = (index) => !known.has(index);
    const frontier = [...this.#literals.keys()].filter(isNew);
    const plain = frontier.find((index) => this.#solver.implies(this.#literals.get(index) ^ !isMine));
    if (plain !== undefined) return plain;
    let candidates = [...frontier, ...this.#interior.filter(isNew).slice(0, 1)]; // the interior's cells are alike
    while (candidates.length) {
      const literals = candidates
        .filter((index) => this.#literals.has(index))
        .map((index) => this.#literals.get(index));
      this.#solver.prefer(literals.map((literal) => literal ^ isMine)); // one placement then rules out many candidates
      const mines = yield* this.withCell(candidates[0], !isMine);
      if (!mines) return candidates[0];
      candidates = candidates.filter((index) => mines.has(index) === isMine);
    }
    return null;
  }
}
