// All that the reader can change, and the ways to change it. Whatever shows some of it listens for one of three topics:
// "inputs", "focus" (the cell and the bus that are picked) and "view".

import { Board } from "./board.js";
import { Circuit } from "./circuit.js";
import { signalOf } from "./gates.js";
import { DARK, lightOf } from "./lighting.js";
import { Risks } from "./risks.js";
import { View } from "./view.js";
import { CONSTANT_WIRE, NONE, Wiring } from "./wiring.js";

const REACH = 3; // cells from a clue to the wire that it is said to be beside

export class Session {
  inputs = null; // these three stay null on a page without controls
  values = null; // of the circuit's signals
  wireValues = null;
  cursor = null;
  hovered = null;
  chosen = null;
  light = DARK;
  isTinted = true;
  #listeners = { inputs: [], focus: [], view: [] };

  constructor({ board, risks, circuit, shown, look, id }) {
    Object.assign(this, { shown, look, id, board: new Board(board), controls: circuit?.controls });
    this.view = new View(this.board, () => this.#tell("view"));
    this.risks = risks && new Risks(risks);
    this.circuit = circuit && new Circuit(circuit);
    this.wiring = circuit && new Wiring(circuit.wiring, this.board, this.circuit);
  }

  on(topics, listener) {
    for (const topic of topics) this.#listeners[topic].push(listener);
  }

  #tell(topic) {
    for (const listener of this.#listeners[topic]) listener();
  }

  setInputs(bits) {
    this.inputs = Uint8Array.from(bits);
    this.values = this.circuit.gates.evaluate(this.inputs);
    this.wireValues = this.wiring.evaluate(this.inputs);
    this.board.layMines((put) => this.wiring.lay(this.wireValues, put));
    this.failures = this.board.failures;
    this.#tell("inputs");
  }

  toggle(input) {
    this.setInputs(this.inputs.map((bit, signal) => bit ^ (signal === input)));
  }

  loadSolution() {
    if (this.controls?.offer.inputs) this.setInputs(this.controls.offer.inputs);
  }

  setTinted(isTinted) {
    this.isTinted = isTinted;
    this.#tell("view");
  }

  siteNear(index) {
    return this.wiring?.siteNear(index, REACH) ?? null;
  }

  hover(index) {
    if (index === this.hovered) return;
    this.hovered = index;
    this.#tell("focus");
  }

  setCursor(index) {
    Object.assign(this, { cursor: index, hovered: null });
    this.#tell("focus");
  }

  /** Puts the cursor on a cell, or on none, and lights that cell's wire. */
  pick(index) {
    const site = index === null ? null : this.siteNear(index);
    this.#light(site && this.#busAt(site));
    this.setCursor(index);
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
    this.light = bus ? lightOf(bus, this.circuit, this.wiring) : DARK;
  }

  /** Lights a bus, and brings it into sight. */
  choose(bus) {
    this.#light(bus);
    const { cells, pieces, source } = this.light;
    if (cells.length || pieces.length) this.view.frame(cells.length ? cells : pieces);
    this.setCursor(source);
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

  /** To the next failure, or on a page with chances to the next safest guess. */
  goToNext() {
    const stops = this.failures ?? this.risks?.safestCells ?? [];
    if (stops.length) this.goTo(stops.find((index) => index > (this.cursor ?? -1)) ?? stops[0]);
  }

  zoom(factor) {
    const point = this.cursor === null ? null : this.view.pointOf(this.cursor);
    this.view.zoom(factor, point && this.view.shows(point) ? point : undefined);
  }
}
