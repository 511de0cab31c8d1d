// Keeps the inputs and the view after the # of the page's address, so that they survive a reload and can be sent on.

const VIEW_DELAY_MS = 150; // browsers refuse to change the address at every frame of a drag

function written({ id, inputs, view }) {
  const fields = [`board=${id}`];
  if (inputs) fields.push(`inputs=${inputs.join("")}`);
  const { row, col } = view.middle;
  if (!view.isFitted) fields.push(`view=${row.toFixed(3)},${col.toFixed(3)},${view.size.toPrecision(8)}`);
  return `#${fields.join("&")}`;
}

/** What the address holds for this board: its `inputs` and `view`, each null if it is absent or makes no sense. */
function stored({ id, controls }, hash) {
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
    const { inputs, view } = stored(session, hash);
    if (session.controls) session.setInputs(inputs ?? session.controls.start);
    if (view) session.view.centre(...view);
    else session.view.fit();
  }

  function save() {
    clearTimeout(timer);
    timer = 0;
    try {
      history.replaceState(null, "", written(session));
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
