// Elements are built from nodes and strings, never from markup, so users' text stays text.

let lastId = 0;
const opened = new Map();

export const byId = (id) => document.getElementById(id);

/** An element. `onclick` and the like are listeners; false and null leave a part out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

const FOCUSABLE = "a, button, summary, select, input, textarea, [tabindex]";
const nameOf = (element) =>
  element.tagName + (element.ariaLabel ?? element.labels?.[0]?.textContent ?? element.textContent);

/** As `fill`, for what is on the page: the focus goes to its like, and no tooltip stays behind. */
export function replace(element, ...children) {
  const focused =
    element !== document.activeElement && element.contains(document.activeElement) && document.activeElement;
  const name = focused && nameOf(focused);
  fill(element, ...children);
  byId("tooltip").hidden = true;
  if (!focused) return;
  const like = [...element.querySelectorAll(FOCUSABLE)].find((each) => each === focused || nameOf(each) === name);
  (like ?? byId("output")).focus({ preventScroll: true });
}

/** The server's texts mark code with backticks. */
export const worded = (text = "") => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** A name may break after an underscore, rather than in the midst of a word. */
const breakable = (part) =>
  typeof part === "string" ? part.split(/(?<=_)/).map((piece, at) => [at > 0 && h("wbr"), piece]) : part;

const isPresent = (part) => part !== false && part !== null && part !== undefined;

export const note = (...text) => h("p", { class: "note" }, text);

export const card = (...children) => h("div", { class: "card" }, children);

export function field(label, control, ...extras) {
  control.id = `field-${++lastId}`;
  return h("div", { class: "field" }, h("label", { for: control.id }, breakable(label)), control, extras);
}

/** Each choice is a text, or [value, label, disabled]. */
export function options(choices) {
  return choices.map((choice) => {
    const [value, label, disabled] = Array.isArray(choice) ? choice : [choice, choice];
    return h("option", { value, disabled }, label);
  });
}

export const select = (choices, attributes = {}) => h("select", attributes, options(choices));

/** A section that folds, and stays as the user left it when it is drawn again. */
export function folding(title, { open = false, kind = "card" }, ...children) {
  const details = h("details", { class: kind, open: opened.get(title) ?? open });
  const onclick = () => opened.set(title, !details.open);
  return fill(details, h("summary", { onclick }, title), children);
}

/** A card of controls. On a phone it starts folded, so that the result is in sight. */
export function controlCard(title, ...children) {
  return folding(title, { open: matchMedia("(min-width: 861px)").matches }, children);
}

/** A header that starts with # is that of a column of numbers. */
export function table(label, headers, rows) {
  const kind = (at) => headers[at].startsWith("#") && "number";
  const head = headers.map((text, at) => h("th", { class: kind(at) }, text.replace(/^#/, "")));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, at) => h("td", { class: kind(at) }, breakable(cell))),
    ),
  );
  return h(
    "div",
    { class: "scroller", role: "group", "aria-label": label, tabindex: 0 },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

/** [name, value] pairs, without those that have no value. */
export function facts(pairs, kind = "facts") {
  const item = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: kind }, pairs.filter(([, value]) => isPresent(value)).map(item));
}

/** A hidden input that asks for a file. The same file can be chosen again, and its name is never left on show. */
export function filePicker(take, attributes = {}) {
  function onchange({ target }) {
    if (target.files.length) take(target.files[0]);
    target.value = "";
  }
  return h("input", { type: "file", hidden: true, onchange, ...attributes });
}
