"use strict";

const REACH_PX = 14; // how close the pointer must be to select a point
const SCALE = 1000; // a point's position is given in thousandths of its panel

const instances = document.querySelector("#instances");
const rowOf = (subject) => document.getElementById(`row${subject}`);

/** Sort by number if the cell has one. An unsolved result comes after every solved one. */
function sortKey(cell) {
  const text = (cell.querySelector("b") ? cell.lastChild.textContent : cell.textContent).trim();
  const number = text === "" ? NaN : Number(text.replaceAll(",", ""));
  const isUnsolved = cell.dataset.trial !== undefined && cell.className !== "";
  return { rank: isUnsolved ? 1 : text === "" ? 2 : 0, number, text };
}

const collator = new Intl.Collator("en", { numeric: true });
const compare = (a, b) => a.rank - b.rank || a.number - b.number || collator.compare(a.text, b.text);

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const keyed = [...body.rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => (a.rank === 2) - (b.rank === 2) || direction * compare(a, b));
  body.append(...keyed.map(([, row]) => row));
}

function filter() {
  const words = instances.querySelector("input").value.toLowerCase().split(/\s+/);
  const mark = instances.querySelector("select").value;
  const rows = [...instances.querySelector("tbody").rows];
  for (const row of rows) {
    row.searched ??= [...row.cells].map((cell) => `${cell.textContent} ${cell.dataset.trial ?? ""}`).join(" ").toLowerCase();
    const hasMark = !mark || (row.dataset.marks ?? "").includes(mark);
    row.hidden = !hasMark || !words.every((word) => row.searched.includes(word));
  }
  instances.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

function goTo(row) {
  if (row.hidden) {
    instances.querySelector("input").value = instances.querySelector("select").value = "";
    filter();
  }
  instances.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  location.hash = row.id;
  row.scrollIntoView({ block: "center" });
}

function showTrial(cell) {
  const commands = JSON.parse(instances.dataset.commands);
  const setup = cell.closest("table").tHead.rows[0].cells[cell.cellIndex].textContent;
  const command = document.createElement("code");
  command.textContent = `${commands[cell.dataset.folder ?? 0]} ${cell.dataset.trial}`;
  document.querySelector("#trial").replaceChildren(`${cell.parentNode.cells[0].textContent} with ${setup}: `, command);
}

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

function markPoint(figure, point) {
  for (const old of document.querySelectorAll(".tip, .ring")) old.remove();
  figure.style.cursor = point ? "pointer" : "";
  if (!point) return;
  const [ring, tip] = ["ring", "tip"].map((className) => Object.assign(document.createElement("div"), { className }));
  Object.assign(ring.style, { left: `${(100 * point[0]) / SCALE}%`, top: `${(100 * point[1]) / SCALE}%` });
  tip.textContent = rowOf(point[2]).cells[0].textContent;
  figure.append(ring, tip);
}

for (const figure of document.querySelectorAll("figure[data-points]")) {
  figure.addEventListener("pointermove", (event) => markPoint(figure, nearestPoint(figure, event)));
  figure.addEventListener("pointerleave", () => markPoint(figure, null));
  figure.addEventListener("click", (event) => {
    const point = nearestPoint(figure, event);
    if (point) goTo(rowOf(point[2]));
  });
}

document.addEventListener("click", (event) => {
  const [heading, result, link] = ["th:has(button)", "td[data-trial]", 'a[href^="#row"]'].map((s) => event.target.closest(s));
  if (heading) sortBy(heading);
  if (result) showTrial(result);
  if (link) goTo(document.getElementById(link.hash.slice(1)));
});

if (instances) {
  instances.querySelector(".controls").hidden = false;
  instances.querySelector(".controls").addEventListener("input", filter);
  filter();
}

// Expand the failures before printing, since a reader cannot do so on paper.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("#failures details")) details.open = true;
});
