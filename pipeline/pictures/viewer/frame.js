// The parts of the page around the board that every page has: its buttons, the reports under it, the key and the tabs.

import { busReport } from "./bus_report.js";
import { cellReport } from "./cell_report.js";
import { byId, counted, number } from "./dom.js";
import { ZOOM_STEP } from "./keys.js";

export function startButtons(session) {
  byId("in").onclick = () => session.zoom(ZOOM_STEP);
  byId("out").onclick = () => session.zoom(1 / ZOOM_STEP);
  byId("fit").onclick = () => session.view.fit();
  byId("help").onclick = () => byId("keys").showModal();
  byId("close").onclick = () => byId("keys").close();
  byId("tint")?.addEventListener("change", ({ target }) => session.setTinted(target.checked));
}

/** If the focus was on a button that is replaced, it goes to that button's successor, or else to the board. */
function refill(box, lines) {
  const focused = box.contains(document.activeElement) ? document.activeElement : null;
  box.replaceChildren(...lines);
  if (focused) ((focused.matches(".toggle") && box.querySelector(".toggle")) || byId("board")).focus();
}

export function startReports(session) {
  let reported = {};

  function report() {
    const { chosen, values } = session;
    const index = session.hovered ?? session.cursor;
    const isStale = values !== reported.values;
    if (isStale || index !== reported.index) refill(byId("cell"), cellReport(session, index));
    if (session.circuit && (isStale || chosen !== reported.chosen)) refill(byId("chosen"), busReport(session));
    reported = { index, chosen, values };
  }

  session.on(["inputs", "focus"], report);
  report();
}

export function fillKey(session) {
  const { board, risks } = session;
  const size = `${number(board.wholeRows)} × ${number(board.wholeCols)} cells`;
  const window = `Cells ${board.nameOf(0)} to ${board.nameOf(board.symbols.length - 1)} of `;
  const total = board.mines === null ? "" : `, with ${counted(board.mines, "mine")}`;
  byId("size").textContent = `${board.isWhole ? "" : window}${size}${total}.`;
  if (!risks) return;
  byId("precision").textContent = risks.precision;
  byId("safest").textContent = risks.summary;
  byId("next-safest").hidden = !risks.safestCells.length;
  byId("next-safest").onclick = () => session.goToNext();
}

export function startTabs() {
  const tabs = document.querySelectorAll("[data-tab]");
  for (const tab of tabs) {
    tab.onclick = () => {
      for (const other of tabs) {
        other.ariaPressed = String(other === tab);
        byId(`${other.dataset.tab}-section`).classList.toggle("open", other === tab);
      }
    };
  }
}
