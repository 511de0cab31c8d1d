// data.wiring, for a reduced board:
//   inputs    the names of the circuit's inputs, and start, their first values
//   networks  OR/XOR networks over literals; each is evaluated on the literals that the one before passes on
//   cells, tables, p, q   for each covered cell: its index, its truth table, and the literals that index the table
//   output    the index of the output cell, or null
const data = JSON.parse(document.getElementById("data").textContent);
const { rows, cols, look, wiring } = data;
const [FLAG, MINE, SAFE] = [-2, -3, -4];
const byId = (id) => document.getElementById(id);

async function unpacked(text, Kind) {
  const bytes = Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Kind(await new Response(stream).arrayBuffer());
}

const symbols = await unpacked(data.symbols, Int8Array);
const percent = await unpacked(data.percent, Uint8Array);
const parts = await unpacked(data.parts, Uint8Array);
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");
const view = { x: 0, y: 0, size: 1 }; // where the board's corner is, and a cell's side, in CSS pixels
let moved = new Set();
let broken = new Set();

const mixed = (a, b, share) => a.map((value, i) => value + (b[i] - value) * share);
const css = (colour) => `rgb(${colour.map(Math.round)})`;

function face(index, base, tinted) {
  if (percent[index]) {
    const upper = +(percent[index] > 50);
    base = mixed(look.stops[upper], look.stops[upper + 1], percent[index] / 50 - upper);
  }
  return tinted && parts[index] ? mixed(base, look.tints[parts[index] - 1], look.tint) : base;
}

function drawShapes(shapes) {
  for (const [colour, points, radius] of shapes ?? []) {
    pen.fillStyle = css(colour);
    pen.beginPath();
    if (radius) pen.arc(...points[0], radius, 0, 2 * Math.PI);
    else points.forEach((point) => pen.lineTo(...point));
    pen.fill();
  }
}

function drawText(text, x, y, size, colour) {
  pen.font = `bold ${size}px "DejaVu Sans", Verdana, sans-serif`;
  pen.textAlign = "center";
  pen.fillStyle = colour;
  pen.fillText(text, x, y + 0.36 * size);
}

function drawCells(tinted) {
  const span = (offset, extent, count) => [
    Math.max(0, Math.floor(-offset / view.size)),
    Math.min(count, Math.ceil((extent - offset) / view.size)),
  ];
  const [top, bottom] = span(view.y, canvas.clientHeight, rows);
  const [left, right] = span(view.x, canvas.clientWidth, cols);
  for (let row = top; row < bottom; row++) {
    for (let col = left; col < right; col++) {
      const index = row * cols + col;
      const symbol = symbols[index];
      pen.save();
      pen.translate(view.x + col * view.size, view.y + row * view.size);
      pen.scale(view.size / 16, view.size / 16);
      const colour = css(face(index, symbol < 0 ? look.raised : look.open, tinted));
      pen.fillStyle = broken.has(index) ? "#ff3030" : moved.has(index) ? "#fff3a0" : colour;
      pen.fillRect(0, 0, 16.3, 16.3);
      drawShapes(symbol < 0 ? look.bevel : look.grid);
      drawShapes(wiring && symbol === SAFE ? [] : look.marks[symbol]);
      if (symbol > 0) drawText(symbol, 8, 8, 12, css(look.clues[symbol]));
      if (percent[index]) drawText(percent[index], 8, 8, 7.5, "black");
      pen.restore();
    }
  }
}

// From afar, each screen pixel takes the colour of the cell under it, so the cost does not grow with the board.
function drawDistant(tinted) {
  const image = pen.createImageData(canvas.width, canvas.height);
  const colours = new Map();
  for (let y = 0; y < image.height; y++) {
    const row = Math.floor((y / devicePixelRatio - view.y) / view.size);
    for (let x = 0; row >= 0 && row < rows && x < image.width; x++) {
      const col = Math.floor((x / devicePixelRatio - view.x) / view.size);
      if (col < 0 || col >= cols) continue;
      const index = row * cols + col;
      const symbol = symbols[index];
      const kind = (percent[index] * 16 + parts[index]) * 16 + symbol + 4;
      if (!colours.has(kind)) {
        colours.set(kind, [...face(index, look.distant[symbol] ?? (symbol ? look.open : look.light), tinted), 255]);
      }
      image.data.set(colours.get(kind), 4 * (y * image.width + x));
    }
  }
  pen.putImageData(image, 0, 0);
}

function drawLabels() {
  const placed = [];
  for (const [row, col, text] of data.labels) {
    const x = view.x + (col - data.left + 0.5) * view.size;
    const y = view.y + (row - data.top) * view.size - 10;
    const half = 4 * text.length + 4;
    if (placed.some(([a, b, other]) => Math.abs(y - b) < 16 && Math.abs(x - a) < half + other)) continue;
    placed.push([x, y, half]);
    pen.fillStyle = "black";
    pen.fillRect(x - half, y - 8, 2 * half, 16);
    drawText(text, x, y, 11, "white");
  }
}

function draw() {
  canvas.width = Math.max(1, canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.max(1, canvas.clientHeight * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  const tinted = byId("tint")?.checked;
  (view.size >= 8 ? drawCells : drawDistant)(tinted);
  if (tinted) drawLabels();
}

let frame = 0;
function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

function fit() {
  view.size = Math.min(40, (canvas.clientWidth - 48) / cols, (canvas.clientHeight - 48) / rows);
  view.x = (canvas.clientWidth - cols * view.size) / 2;
  view.y = (canvas.clientHeight - rows * view.size) / 2;
  redraw();
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  factor = Math.min(96, Math.max(100 / Math.max(rows, cols, 10), view.size * factor)) / view.size;
  Object.assign(view, { x: x + (view.x - x) * factor, y: y + (view.y - y) * factor, size: view.size * factor });
  redraw();
}

function pan(x, y) {
  Object.assign(view, { x: view.x + x, y: view.y + y });
  redraw();
}

let grip = null;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  grip = event;
};
canvas.onpointerup = canvas.onpointercancel = () => (grip = null);
canvas.onpointermove = (event) => {
  if (grip) pan(event.clientX - grip.clientX, event.clientY - grip.clientY);
  grip &&= event;
  const row = Math.floor((event.offsetY - view.y) / view.size);
  const col = Math.floor((event.offsetX - view.x) / view.size);
  const inside = row >= 0 && row < rows && col >= 0 && col < cols;
  byId("where").value = inside ? `[${row + data.top}, ${col + data.left}]` : "";
};
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 400)), event.offsetX, event.offsetY);
};
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
  if (step) pan(...step);
};
byId("in").onclick = () => zoom(1.5);
byId("out").onclick = () => zoom(1 / 1.5);
byId("fit").onclick = fit;
byId("tint")?.addEventListener("change", redraw);
addEventListener("resize", redraw);

function evaluate(inputs) {
  let values;
  for (const { gates, passes } of wiring.networks) {
    values = [0, 1, ...inputs.flatMap((bit) => [bit, bit ^ 1])];
    for (const [op, args] of gates) {
      const bit = op === "xor" ? values[args[0]] ^ values[args[1]] : +args.some((literal) => values[literal]);
      values.push(bit, bit ^ 1);
    }
    inputs = passes.map((literal) => values[literal]);
  }
  return values;
}

// The page counts the mines around every clue itself, instead of taking the wiring's word for it.
function wrongClues() {
  const isMine = (index) => symbols[index] === MINE || (symbols[index] === FLAG && !broken.has(index));
  let wrong = 0;
  for (let row = 0; row < rows; row++) {
    let [behind, here] = [0, 0];
    for (let col = -1; col < cols; col++) {
      const index = row * cols + col;
      const ahead = col + 1 < cols ? isMine(index + 1 - cols) + isMine(index + 1) + isMine(index + 1 + cols) : 0;
      wrong += col >= 0 && symbols[index] >= 0 && symbols[index] !== behind + here + ahead;
      [behind, here] = [here, ahead];
    }
  }
  return wrong;
}

if (wiring) {
  const [cells, tables, p, q] = await Promise.all(["cells", "tables", "p", "q"].map((k) => unpacked(wiring[k], Int32Array)));
  const boxes = wiring.inputs.map((name, number) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: wiring.start[number] });
    const label = document.createElement("label");
    label.append(box, " ", name);
    byId("inputs").append(label);
    return box;
  });
  const update = (event) => {
    const values = evaluate(boxes.map((box) => +box.checked));
    [moved, broken] = [new Set(), new Set()];
    cells.forEach((index, i) => {
      const symbol = (tables[i] >> (values[p[i]] + 2 * values[q[i]])) & 1 ? MINE : SAFE;
      if (symbols[index] === FLAG) {
        if (symbol === SAFE) broken.add(index);
      } else if (symbols[index] !== symbol) {
        symbols[index] = symbol;
        if (event) moved.add(index);
      }
    });
    const wrong = wrongClues();
    const output = wiring.output === null ? "" : ` The output is ${symbols[wiring.output] === SAFE ? "false" : "true"}.`;
    byId("verdict").className = broken.size || wrong ? "broken" : "";
    byId("verdict").textContent = wrong
      ? `${wrong} clues do not fit.`
      : broken.size
        ? `Every clue fits, but ${broken.size} flag(s), shown red, would hold no mine: the circuit is not satisfied.`
        : `Every clue and flag fits.${output}`;
    redraw();
  };
  byId("inputs").onchange = update;
  update();
}
fit();
document.body.dataset.ready = "true";
