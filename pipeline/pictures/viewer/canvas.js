// Keeps the canvas the size of its box, and repaints it at most once a frame.

import { CellPainter } from "./cells.js";
import { drawMarks } from "./marks.js";

export function startCanvas(session, canvas) {
  const { view } = session;
  const painter = new CellPainter(session);
  let frame = 0;
  let painted = {};

  function paint() {
    canvas.width = Math.round(view.width * devicePixelRatio);
    canvas.height = Math.round(view.height * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    painter.draw(pen);
    drawMarks(pen, session);
  }

  function repaint() {
    painted = { cursor: session.cursor, light: session.light };
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(paint);
  }

  session.on(["inputs", "view"], repaint);
  session.on(["focus"], () => {
    if (painted.cursor !== session.cursor || painted.light !== session.light) repaint(); // pointing changes no pixel
  });
  const measure = () => view.resize(canvas.clientWidth, canvas.clientHeight);
  new ResizeObserver(measure).observe(canvas);
  measure();
}
