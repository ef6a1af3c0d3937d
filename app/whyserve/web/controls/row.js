// The form for a row: a stored sample, edited in cells made from the schema, or pasted as JSON.

import { controlCard, field, filePicker, fill, folding, h, note, select } from "../dom.js";
import { rowOf, sampleAt, takesImage } from "../rows.js";
import { current, edit, isObject, parsed, same, TOO_LONG } from "../state.js";
import { counted, said } from "../wording.js";
import { cell } from "./cells.js";
import { sparklines, thumbnail } from "./thumbnail.js";

const CELLS_SHOWN = 100;
const FILTER_FROM = 16;
const OWN = "own";
// Python's json writes these words, which JSON lacks. As texts, they are named as mistyped.
const STRING_OR_NON_FINITE = /"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)/g;

const fileNames = new WeakMap(); // of the rows that were read from an image file

/** Edits the state's `key`, which a request sends as `requestField`. */
export function rowForm(model, { title = "Row", key = "row", requestField = "instances" } = {}) {
  const { columns } = model.schema;
  const held = () => rowOf(model, current()[key]);
  const use = (row) => edit({ [key]: row, ...(key === "row" && { was: null, added: null }) });
  const pick = (at) => use(sampleAt(model, at));
  const samples = model.samples.map((_, at) => [at, `Sample ${at + 1}`]);
  const picker = select([...samples, [OWN, "Edited", true]], { oninput: () => pick(picker.selectedIndex) });
  const remark = note();
  const inputs =
    columns[0].kind === "tensor" || takesImage(model)
      ? gallery(model, pick)
      : cellList(model, (name, value) => edit({ [key]: { ...held(), [name]: value } }));
  const source = takesImage(model) ? imageInput(columns[0].name, held, use) : jsonInput(use);
  return {
    element: controlCard(title, field("Start from", picker, remark), inputs.element, source.element),
    take: source.take,
    show(state) {
      const row = rowOf(model, state[key]);
      const text = JSON.stringify(row);
      const at = model.samples.findIndex((sample) => JSON.stringify(sample) === text);
      const { was, added } = key === "row" ? state : {};
      picker.value = at < 0 ? OWN : at;
      fill(remark, added?.length > 0 && `This row lacked some columns, which the first sample gave: ${said(added)}.`);
      inputs.show(row, { at, was });
      source.show(row);
    },
    /** Marks the cells that a request was refused for. */
    mark: (faults) => inputs.mark?.(faults.filter(({ loc }) => loc[0] === requestField).map(({ loc }) => loc.at(-1))),
  };
}

function cellList({ task, schema: { columns } }, set) {
  const cells = new Map();
  const list = h("div", { class: "cells" });
  const filter = h("input", {
    type: "search",
    placeholder: "Find a column",
    "aria-label": "Find a column",
    oninput: draw,
  });
  let latest = [];
  function draw() {
    const wanted = filter.value.trim().toLowerCase();
    const matching = columns.filter(({ name }) => name.toLowerCase().includes(wanted));
    cells.clear();
    for (const column of matching.slice(0, CELLS_SHOWN))
      cells.set(
        column.name,
        cell(column, (value) => set(column.name, value), task === "generation"),
      );
    fill(
      list,
      matching.length > cells.size &&
        note(`The first ${cells.size} of ${counted(matching.length, "column")}. Find the others by name.`),
      [...cells.values()].map(({ element }) => element),
      !matching.length && note("No column has that in its name."),
    );
    show(...latest);
  }
  function show(row, { was } = {}) {
    latest = [row, { was }];
    list.hidden = !isObject(row);
    for (const [name, each] of list.hidden ? [] : cells) each.show(row[name] ?? null, was?.[name]);
  }
  draw();
  return {
    element: [columns.length >= FILTER_FROM && filter, list],
    show,
    mark(names) {
      for (const [name, { input }] of cells) input.ariaInvalid = names.includes(name);
    },
  };
}

function gallery(model, pick) {
  const [{ name, shape }] = model.schema.columns;
  const axes = Object.values(model.schema.axes);
  function picture({ [name]: value }) {
    if (!shape) return h("img", { alt: "", src: `data:image/png;base64,${value.b64}` });
    return axes.length === 2 ? sparklines(value, axes) : thumbnail(value, shape);
  }
  const buttons = model.samples.map((sample, at) =>
    h("button", { onclick: () => pick(at), "aria-label": `Sample ${at + 1}` }, picture(sample)),
  );
  return {
    element: h("div", { class: "gallery" }, buttons),
    show(_, { at }) {
      for (const [place, button] of buttons.entries()) button.ariaPressed = place === at;
    },
  };
}

function jsonInput(use) {
  function typed() {
    const row = parsed(box.value.replace(STRING_OR_NON_FINITE, (token, word) => (word ? `"${word}"` : token)));
    return isObject(row) ? row : box.value;
  }
  const box = h("textarea", {
    rows: 6,
    spellcheck: "false",
    "aria-label": "The row as JSON",
    oninput: () => use(typed()),
  });
  const element = folding("As JSON", { kind: "inset" }, box);
  function show(row) {
    if (!isObject(row)) element.open = true;
    if (!same(typed(), row)) box.value = row === TOO_LONG ? "" : typeof row === "string" ? row : JSON.stringify(row);
  }
  return { element, show };
}

function imageInput(column, held, use) {
  function take(file) {
    const [reader, before] = [new FileReader(), held()];
    reader.onload = () => {
      const row = { [column]: { b64: reader.result.split(",")[1] ?? "" } };
      fileNames.set(row, file.name);
      if (held() === before) use(row); // or something else was chosen meanwhile
    };
    reader.readAsDataURL(file);
  }
  const picker = filePicker(take, { accept: "image/*", "aria-label": "Your image" });
  const name = h("span", { class: "note" });
  const element = h(
    "div",
    { class: "buttons" },
    h("button", { onclick: () => picker.click() }, "Choose an image"),
    name,
    picker,
  );
  return { element, take, show: (row) => fill(name, fileNames.get(row) ?? "Or drop one on the page.") };
}
