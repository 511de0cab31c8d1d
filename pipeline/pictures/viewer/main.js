// The entry point of a board's page. It reads the data, makes the Session that holds the state, and starts each part of
// the page. page.py joins the modules into one script, so their top-level names must differ.

import { startCanvas } from "./canvas.js";
import { startGestures, startKeys } from "./controls.js";
import { Game, startGame } from "./game.js";
import {
  fillKey,
  startButtons,
  startFailures,
  startInputs,
  startOutputs,
  startReports,
  startSearch,
  startTabs,
  startVerdict,
} from "./panel.js";
import { byId } from "./reports.js";
import { Session, startAddress } from "./session.js";

// --- The data, as `_to_json` in page.py encodes it ---

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float64: Float64Array,
};

async function decodeArray({ arrayOf, packed, isCompressed }) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  if (!isCompressed) return new ARRAYS[arrayOf](bytes.buffer);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ARRAYS[arrayOf](await new Response(stream).arrayBuffer());
}

async function readData(text) {
  const pending = [];
  const data = JSON.parse(text, function (key, value) {
    if (value?.arrayOf) pending.push(decodeArray(value).then((array) => Object.assign(this, { [key]: array })));
    return value;
  });
  await Promise.all(pending);
  return data;
}

// --- Start-up ---

const pageData = await readData(byId("data").textContent);
const session = pageData.game ? new Game(pageData) : new Session(pageData);
if (session.circuit) {
  startOutputs(session);
  startSearch(session);
}
if (session.controls) {
  startInputs(session);
  startVerdict(session);
  startFailures(session);
}
fillKey(session);
startTabs();
startButtons(session);
startReports(session);
startCanvas(session, byId("board"));
startGestures(session, byId("board"));
startKeys(session);
startAddress(session);
if (pageData.game) startGame(session);
document.body.dataset.ready = "true";
