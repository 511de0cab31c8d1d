// The page of a board. A Session holds its state, and each module that is started here shows or changes some of that.
// pictures/page.py puts the modules into the page, and says which forms of import and export they may use.

import { startAddress } from "./address.js";
import { startCanvas } from "./canvas.js";
import { readData } from "./data.js";
import { byId } from "./dom.js";
import { fillKey, startButtons, startReports, startTabs } from "./frame.js";
import { startGestures } from "./gestures.js";
import { startInputs } from "./inputs.js";
import { startKeys } from "./keys.js";
import { startFailures, startOutputs, startVerdict } from "./results.js";
import { startSearch } from "./search.js";
import { Session } from "./session.js";

const session = new Session(await readData(byId("data").textContent));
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
document.body.dataset.ready = "true";
