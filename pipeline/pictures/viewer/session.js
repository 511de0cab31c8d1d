// The state of the page, and its copy in the page's address.

import { Board, View } from "./board.js";
import { Circuit, CONSTANT_WIRE, findLitCells, NONE, NOTHING_LIT, signalOf, Wiring } from "./circuit.js";
import { Risks } from "./reports.js";

// --- The state ---
//
// Code that displays it listens for one of three topics: "inputs", "focus" (the chosen cell and bus) and "view".

const REACH = 3; // the most cells between a clue and the wire that is reported as nearest

export class Session {
  inputs = null; // these three stay null on a page without controls
  values = null; // of the circuit's signals
  wireValues = null;
  cursor = null;
  hovered = null;
  chosen = null;
  light = NOTHING_LIT;
  isTinted = true;
  keys = null; // a game's own actions, by key
  #listeners = { inputs: [], focus: [], view: [] };

  constructor({ board, risks, circuit, shown, look, id }) {
    Object.assign(this, { shown, look, id, board: new Board(board), controls: circuit?.controls });
    this.view = new View(this.board, () => this.emit("view"));
    this.risks = risks && new Risks(risks, this.board);
    this.circuit = circuit && new Circuit(circuit);
    this.wiring = circuit && new Wiring(circuit.wiring, this.board, this.circuit);
    this.board.labels.push(...(this.wiring?.flagLabels() ?? []));
  }

  on(topics, listener) {
    for (const topic of topics) this.#listeners[topic].push(listener);
  }

  emit(topic) {
    for (const listener of this.#listeners[topic]) listener();
  }

  setInputs(bits) {
    this.inputs = Uint8Array.from(bits);
    this.values = this.circuit.gates.evaluate(this.inputs);
    this.wireValues = this.wiring.evaluate(this.inputs);
    this.board.layMines((put) => this.wiring.lay(this.wireValues, put));
    this.failures = this.board.failures;
    this.emit("inputs");
  }

  toggle(input) {
    this.setInputs(this.inputs.map((bit, signal) => bit ^ (signal === input)));
  }

  loadSolution() {
    if (this.controls?.offer.inputs) this.setInputs(this.controls.offer.inputs);
  }

  setTinted(isTinted) {
    this.isTinted = isTinted;
    this.emit("view");
  }

  siteNear(index) {
    return this.wiring?.siteNear(index, REACH) ?? null;
  }

  hover(index) {
    if (index === this.hovered) return;
    this.hovered = index;
    this.emit("focus");
  }

  setCursor(index) {
    Object.assign(this, { cursor: index, hovered: null });
    this.emit("focus");
  }

  /** Puts the cursor on a cell, or on none, and lights that cell's wire. */
  pick(index) {
    const site = index === null ? null : this.siteNear(index);
    this.#light(site && this.#busAt(site));
    this.setCursor(index);
  }

  enter() {
    this.pick(this.cursor);
  }

  /** In a crossing, a second pick takes the other wire. */
  #busAt({ literal, result, p, q }) {
    const own = [literal, result].find((one) => one !== NONE);
    const wires = (own === undefined ? [p, q] : [own]).map(signalOf).filter((wire) => wire !== CONSTANT_WIRE);
    const buses = wires.map((wire) => {
      const signal = this.wiring.signalsOn(wire)[0] ?? this.wiring.origins[wire];
      return signal === NONE ? { name: "", isWord: false, bits: [], wire } : this.circuit.busOf(signal);
    });
    const isNew = (bus) => bus.bits[0]?.signal !== this.chosen?.bits[0]?.signal || bus.wire !== this.chosen?.wire;
    return buses.find(isNew) ?? buses[0] ?? null;
  }

  #light(bus) {
    this.chosen = bus;
    this.light = bus ? findLitCells(bus, this.circuit, this.wiring) : NOTHING_LIT;
  }

  /** Lights a bus, and brings it into sight. */
  choose(bus) {
    this.#light(bus);
    const { cells, pieces, flags, source } = this.light;
    const framed = [...flags, ...(cells.length || flags.length ? cells : pieces)];
    if (framed.length) this.view.frame(framed);
    this.setCursor(flags[0] ?? source);
  }

  /** The input that is chosen, if one is. */
  get chosenInput() {
    const signal = this.chosen && !this.chosen.isWord ? this.chosen.bits[0]?.signal : undefined;
    return this.circuit?.isInput(signal) ? signal : null;
  }

  goTo(index) {
    this.view.frame([index]);
    this.setCursor(index);
  }

  /** Goes to the next failure or, on a page with chances, to the next safe cell or safest guess. */
  goToNext() {
    const stops = this.failures ?? this.risks?.nextMoves ?? [];
    if (stops.length) this.goTo(stops.find((index) => index > (this.cursor ?? -1)) ?? stops[0]);
  }

  zoom(factor) {
    const point = this.cursor === null ? null : this.view.pointOf(this.cursor);
    this.view.zoom(factor, point && this.view.shows(point) ? point : undefined);
  }
}

// --- The address ---
//
// The inputs and the view are kept after the # of the URL, so that they survive a reload and can be shared.

const VIEW_DELAY_MS = 150; // browsers refuse to change the address at every frame of a drag

function formatHash({ id, inputs, view }) {
  const fields = [`board=${id}`];
  if (inputs) fields.push(`inputs=${inputs.join("")}`);
  const { row, col } = view.middle;
  if (!view.isFitted) fields.push(`view=${row.toFixed(3)},${col.toFixed(3)},${view.size.toPrecision(8)}`);
  return `#${fields.join("&")}`;
}

/** What the address holds for this board: its `inputs` and `view`, each null if it is absent or makes no sense. */
function parseHash({ id, controls }, hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const field = (name) => (fields.get("board") === id && fields.get(name)) || "";
  const bits = field("inputs");
  const view = field("view").split(",").map(Number);
  return {
    inputs: /^[01]+$/.test(bits) && bits.length === controls?.start.length ? Array.from(bits, Number) : null,
    view: view.length === 3 && view.every(Number.isFinite) && view[2] > 0 ? view : null,
  };
}

/** Sets the first inputs and view, and from then on keeps the address up to date. */
export function startAddress(session) {
  let timer = 0;

  function restore(hash) {
    const { inputs, view } = parseHash(session, hash);
    if (session.controls) session.setInputs(inputs ?? session.controls.start);
    if (view) session.view.centre(...view);
    else session.view.fit();
  }

  function save() {
    clearTimeout(timer);
    timer = 0;
    try {
      history.replaceState(null, "", formatHash(session));
    } catch {
      // A notebook's frame has no address of its own.
    }
  }

  restore(location.hash);
  addEventListener("hashchange", ({ newURL }) => restore(new URL(newURL).hash)); // a save may have come in between
  session.on(["inputs"], save);
  session.on(["view"], () => {
    clearTimeout(timer);
    timer = setTimeout(save, VIEW_DELAY_MS);
  });
  for (const end of ["pointerup", "click", "keyup"]) addEventListener(end, () => timer && save());
}
