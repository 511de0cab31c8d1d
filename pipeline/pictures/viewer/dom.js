// Making elements and phrases. A name from the user's file only ever becomes a text node or a property.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) made.append(child);
  return made;
}

export const line = (...children) => element("p", {}, ...children);
export const bold = (...children) => element("b", {}, ...children);
export const quiet = (...children) => element("span", { className: "quiet" }, ...children);
export const hint = (text) => element("p", { className: "quiet hint" }, text);

export const button = (className, onclick, ...children) =>
  element("button", { type: "button", className, onclick }, ...children);

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The first `most` items, each as `show` gives it, and a count of the rest. */
export function some(items, most, show, between = ", ") {
  const shown = Array.from(items.slice(0, most), (item, place) => (place ? [between, show(item)] : show(item)));
  return items.length > most ? [shown, `${between}… ${number(items.length - most)} more`] : shown;
}
