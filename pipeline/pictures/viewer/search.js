// Finds an input, output, word or gate by any part of its name. A gate without a name is found by what it is called.

import { busValue, lone } from "./buses.js";
import { byId, element, number, quiet } from "./dom.js";

const MAX_MATCHES = 30;

/** An entry for each name. One that is no word gets its bus only when it is shown. */
function catalogue(circuit) {
  const entries = [];
  const seen = new Set();

  function add(kind, name, target) {
    const key = `${target.signal ?? target.bus.bits.map((bit) => bit.signal)} ${name}`;
    if (!seen.has(key)) entries.push({ kind, name, folded: name.toLowerCase(), ...target });
    seen.add(key);
  }

  const kinds = { input: circuit.inputs, output: circuit.outputs, word: [...circuit.compared, ...circuit.words] };
  for (const [kind, buses] of Object.entries(kinds)) {
    for (const bus of buses) if (bus.isWord) add(kind, bus.name, { bus });
  }
  for (const { name, signal } of circuit.inputBits) add("input", name, { signal });
  for (const { name, signal } of circuit.outputBits) add("output", name, { signal });
  for (const [signal, names] of circuit.names) for (const name of names) add("gate", name, { signal });
  circuit.labels.forEach((label, signal) => {
    if (!circuit.names.has(signal)) add("unnamed", label, { signal });
  });
  return entries;
}

/** The very name comes first, then those that differ only in case, those that start so, and the rest. */
function matching(entries, text) {
  const folded = text.toLowerCase();
  const tests = [
    ({ name }) => name === text,
    (entry) => entry.folded === folded,
    (entry) => entry.folded.startsWith(folded),
    () => true,
  ];
  const ranks = tests.map(() => []);
  for (const entry of entries)
    if (entry.folded.includes(folded)) ranks[tests.findIndex((test) => test(entry))].push(entry);
  return ranks.flat();
}

export function startSearch(session) {
  const [field, list] = [byId("search"), byId("matches")];
  let entries = null;
  let options = [];
  let current = 0;

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    field.ariaExpanded = String(isOpen);
  }

  function highlight(place) {
    current = (place + options.length) % options.length;
    for (const option of options) option.ariaSelected = String(option === options[current]);
    field.setAttribute("aria-activedescendant", options[current]?.id ?? "");
    options[current]?.scrollIntoView({ block: "nearest" });
  }

  function optionFor({ kind, name, signal, bus = lone(name, signal) }, place) {
    const value = session.values ? ` = ${busValue(bus, session.values)}` : "";
    const onclick = () => {
      session.choose(bus);
      field.value = "";
      byId("board").focus();
    };
    const properties = { id: `match-${place}`, role: "option", onclick };
    return element("li", properties, element("bdi", {}, name), value, quiet(` · ${kind}`));
  }

  function refresh() {
    entries ??= catalogue(session.circuit);
    const matches = matching(entries, field.value.trim());
    options = matches.slice(0, MAX_MATCHES).map(optionFor);
    const more = matches.length - options.length;
    const remark = more ? `${number(more)} more: type more of the name.` : "Nothing has such a name.";
    list.replaceChildren(
      ...options,
      ...(more || !matches.length ? [element("li", { className: "quiet" }, remark)] : []),
    );
    setOpen(true);
    highlight(0);
  }

  field.oninput = field.onfocus = refresh;
  field.onblur = () => setOpen(false);
  list.onmousedown = (event) => event.preventDefault(); // which would blur the field before the click
  field.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (step) highlight(current + step);
    else options[current]?.click();
  };
}
