"use strict";

const REACH_PX = 14; // how close the pointer must be to select a point
const SCALE = 1000; // a point's position is given in thousandths of its panel
const PAPER_PX = 680; // A4, less its margins
const MIN_ID_LENGTH = 6; // a shorter word in the filter is not taken for the start of a trial's id

const instances = document.querySelector("#instances");
const details = document.querySelector("#trial");
const rowOf = (subject) => document.getElementById(`row${subject}`);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Trials. `_trial_details` in page.py describes their form.

const stored = JSON.parse(document.querySelector("#trials")?.textContent ?? '{"rows":[]}');
const trials = new Map();
const trialsOfSubject = new Map();
for (const [position, subject, column, id, seconds, value, ...numbers] of stored.rows) {
  const [variant, result, reason, command, needs] = numbers.map((number) => stored.texts[number]);
  const trial = { subject, column, id, seconds, value, variant, result, reason, command, needs };
  trials.set(position, trial);
  if (!trialsOfSubject.has(subject)) trialsOfSubject.set(subject, []);
  trialsOfSubject.get(subject).push(trial);
}
const trialsOfRow = (row) => trialsOfSubject.get(Number(row.id.slice("row".length))) ?? [];
const setupOf = (trial) => instances.querySelector("thead tr").cells[trial.column].textContent;

function describe(trial) {
  const value = trial.value && `${stored.measure} ${trial.value} ${stored.unit}`.trim();
  const outcome = [trial.result, trial.seconds && `${trial.seconds} s`, value].filter(Boolean).join(", ");
  return `${[setupOf(trial), trial.variant].filter(Boolean).join(", ")}: ${outcome}`;
}

/** Show trials with their commands in the box at the foot of the window. With none, close it. */
function showTrials(row, shown) {
  const lines = shown.map((trial) => {
    const line = element("p", {}, describe(trial), trial.reason && ` (${trial.reason})`, element("br"));
    line.append(element("code", {}, `${trial.command} ${trial.id}`));
    const advice = "sweeplab never runs a stored command. If you trust this external solver, add ";
    if (trial.needs) line.append(element("br"), advice, element("code", {}, trial.needs));
    return line;
  });
  details.hidden = !lines.length;
  const name = row ? element("a", { href: `#${row.id}` }, row.cells[0].textContent) : "";
  details.querySelector("div").replaceChildren(element("strong", {}, name), ...lines);
  details.scrollTop = 0;
}

// Sorting and filtering

/** Sort by number if the cell starts with one. An unsolved result comes after every solved one. */
function sortKey(cell) {
  const result = cell.querySelector("button");
  const text = (result?.lastChild ?? cell).textContent.trim();
  const number = text === "" ? NaN : Number(text.replaceAll(",", "").replace(/^<| to .*/, ""));
  return { rank: result && cell.className ? 1 : text === "" ? 2 : 0, number, text };
}

const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => a.rank - b.rank || a.number - b.number || collator.compare(a.text, b.text);

function sortBy(heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  for (const body of heading.closest("table").tBodies) {
    const keyed = [...body.querySelectorAll("tr:not(.group)")].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
    keyed.sort(([a], [b]) => (a.rank === 2) - (b.rank === 2) || direction * compare(a, b));
    body.append(...keyed.map(([, row]) => row));
  }
}

/** A word of the filter must begin a word that the row shows, or the id of one of its trials. */
function filter() {
  const [input, select] = ["input", "select"].map((tag) => instances.querySelector(tag));
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  const tests = words.map((word) => {
    const start = /^[a-z0-9]/.test(word) ? "(?<![a-z0-9])" : "";
    const pattern = new RegExp(start + word.replace(/[^a-z0-9]/g, "\\$&"));
    const beginsId = (row) => word.length >= MIN_ID_LENGTH && trialsOfRow(row).some(({ id }) => id.startsWith(word));
    return (row) => pattern.test(row.searched) || beginsId(row);
  });
  const rows = [...instances.querySelector("tbody").rows];
  for (const row of rows) {
    row.searched ??= [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !(row.dataset.marks ?? "").includes(select.value) || !tests.every((test) => test(row));
  }
  const criteria = [words.length && `matching "${input.value}"`, select.value && select.selectedOptions[0].text.toLowerCase()];
  const text = criteria.filter(Boolean).join(" and ");
  const count = rows.filter((row) => !row.hidden).length;
  instances.querySelector("output").value = text && `Only the rows ${text} are shown: ${count} of ${rows.length}.`;
}

function choose(row) {
  if (row.hidden) {
    instances.querySelector("input").value = instances.querySelector("select").value = "";
    filter();
  }
  instances.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
}

// Points. Each is its position, its subject, and its trial or one trial for each axis.

function nearestPoint(figure, event) {
  const box = figure.querySelector("img").getBoundingClientRect();
  let nearest = null;
  let least = REACH_PX;
  figure.points ??= JSON.parse(figure.dataset.points);
  for (const point of figure.points) {
    const [x, y] = [box.left + (point[0] * box.width) / SCALE, box.top + (point[1] * box.height) / SCALE];
    const distance = Math.hypot(x - event.clientX, y - event.clientY);
    if (distance < least) [nearest, least] = [point, distance];
  }
  return nearest;
}

/** A point of two setups is a mean over all their trials on the instance. */
function trialsOfPoint([, , subject, ...positions]) {
  const own = positions.map((position) => trials.get(position)).filter(Boolean);
  if (positions.length < 2) return own;
  return own.flatMap(({ column }) => trialsOfSubject.get(subject).filter((trial) => trial.column === column));
}

function markPoint(figure, point) {
  for (const old of document.querySelectorAll(".tip, .ring")) old.remove();
  figure.style.cursor = point ? "pointer" : "";
  if (!point) return;
  const ring = element("div", { className: "ring" });
  Object.assign(ring.style, { left: `${(100 * point[0]) / SCALE}%`, top: `${(100 * point[1]) / SCALE}%` });
  const own = trialsOfPoint(point);
  const lines = [rowOf(point[2]).cells[0].textContent, ...(own.length > 2 ? [`${own.length} trials`] : own.map(describe))];
  figure.append(ring, element("div", { className: `tip ${point[1] < SCALE / 3 ? "below" : ""}` }, lines.join("\n")));
}

for (const figure of document.querySelectorAll("figure[data-points]")) {
  figure.addEventListener("pointermove", (event) => markPoint(figure, nearestPoint(figure, event)));
  figure.addEventListener("pointerleave", () => markPoint(figure, null));
  figure.addEventListener("click", (event) => {
    const point = nearestPoint(figure, event);
    if (!point) return;
    const row = rowOf(point[2]);
    choose(row);
    showTrials(row, trialsOfPoint(point));
    if (!details.hidden) return; // the figure stays in view, and the box links to the row
    location.hash = row.id;
    row.scrollIntoView({ block: "center" });
  });
}

document.addEventListener("click", (event) => {
  const selectors = ["th:has(button)", "td:has(button)", 'a[href^="#row"]', "#trial > button"];
  const [heading, result, link, close] = selectors.map((selector) => event.target.closest(selector));
  if (heading) sortBy(heading);
  if (link) choose(document.getElementById(link.hash.slice(1)));
  if (link || close) showTrials(null, []);
  if (result) {
    choose(result.parentNode);
    showTrials(result.parentNode, trialsOfRow(result.parentNode).filter(({ column }) => column === result.cellIndex));
  }
});

if (instances) {
  addEventListener("keydown", (event) => event.key === "Escape" && showTrials(null, []));
  instances.querySelector(".controls").hidden = false;
  instances.querySelector(".controls").addEventListener("input", filter);
  filter();
}

// Printing. A table that is wider than the paper is printed in parts, which each repeat its first column.

function copyWithColumns(table, columns) {
  const copy = table.cloneNode(true);
  for (const row of [...copy.rows]) {
    row.removeAttribute("id");
    if (row.hidden) row.remove();
    else if (row.matches(".group")) row.cells[0].colSpan = columns.length;
    else row.replaceChildren(...columns.map((column) => row.cells[column]));
  }
  return copy;
}

function splitForPaper(table) {
  const columns = [...table.tHead.rows[0].cells].map((cell) => cell.cellIndex);
  const holder = element("div", { className: "printed measured" }, copyWithColumns(table, columns));
  table.parentNode.after(holder);
  const widths = [...holder.querySelector("tr").cells].map((cell) => cell.getBoundingClientRect().width);
  const parts = [[0]];
  for (const column of columns.slice(1)) {
    const used = parts.at(-1).reduce((sum, one) => sum + widths[one], 0);
    if (parts.at(-1).length > 1 && used + widths[column] > PAPER_PX) parts.push([0]);
    parts.at(-1).push(column);
  }
  holder.className = "printed";
  if (parts.length > 1) holder.replaceChildren(...parts.map((part) => copyWithColumns(table, part)));
}

function prepareToPrint(isPrinting) {
  for (const old of document.querySelectorAll(".printed")) old.remove();
  if (!isPrinting) return;
  for (const failures of document.querySelectorAll("#failures details")) failures.open = true;
  document.querySelectorAll(".wide > table").forEach(splitForPaper);
}

addEventListener("beforeprint", () => prepareToPrint(true));
addEventListener("afterprint", () => prepareToPrint(false));
matchMedia("print").addEventListener("change", (event) => event.matches && !document.querySelector(".printed") && prepareToPrint(true));
