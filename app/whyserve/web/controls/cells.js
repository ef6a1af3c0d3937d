// The input for one column of a row, chosen by the column's kind.

import { announceEdit, field, fill, h, select } from "../dom.js";
import { number, said } from "../wording.js";

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const SLIDER_STEPS = 100;

/** A number, null for an empty text, or NaN. A comma is refused: 1,250 reads two ways. */
export function parseNumber(text) {
  const trimmed = text.trim().replaceAll("−", "-");
  if (!trimmed) return null;
  return DECIMAL.test(trimmed) && Number.isFinite(Number(trimmed)) ? Number(trimmed) : NaN;
}

export const NUMBER_HELP = "write a number such as 1250.5, with a point and no commas";

/** `set` is called with each new value: null for missing, NaN for a mistyped number. */
export function cell(column, value, set) {
  if (column.kind === "boolean") return choiceCell(column, [true, false], value, set);
  if (column.categories) return choiceCell(column, column.categories, value, set);
  if (column.kind === "number" || column.kind === "integer") return numberCell(column, value, set);
  const oninput = ({ target }) => set(target.value === "" ? null : target.value);
  if (column.free_text) return field(column.name, h("textarea", { class: "prose", rows: 6, dir: "auto", oninput: ({ target }) => set(target.value) }, value));
  return field(column.name, h("input", { value, placeholder: "missing", oninput }));
}

function choiceCell(column, categories, value, set) {
  const values = [...new Set([...categories, value, null])];
  const control = select(values.map((each, at) => [at, each === null ? "(missing)" : said(each)]), {
    oninput: () => set(values[control.value]),
  });
  control.value = values.indexOf(value);
  return field(column.name, control);
}

function numberCell(column, value, set) {
  const { min, max } = column;
  const hint = h("p", { class: "note" });
  const input = h("input", { value: value instanceof Object ? JSON.stringify(value) : value, placeholder: "missing", autocomplete: "off" });
  const slider = min < max && rangeOf(column, input);
  function reflect(typed) {
    const outside = typed !== null && min !== null && (typed < min || typed > max);
    input.ariaInvalid = Number.isNaN(typed);
    fill(hint, outside && `Outside the stored sample: ${number(min)} to ${number(max)}.`);
    if (slider && Number.isFinite(typed)) slider.value = typed;
    return typed;
  }
  input.addEventListener("input", () => set(reflect(parseNumber(input.value))));
  reflect(parseNumber(input.value));
  return field(column.name, input, slider, hint);
}

/** The slider is for the pointer. From the keyboard, the up and down arrows move it. */
function rangeOf({ kind, min, max }, input) {
  const rough = 10 ** Math.floor(Math.log10((max - min) / SLIDER_STEPS));
  const step = kind === "integer" ? Math.max(rough, 1) : rough;
  const tidy = (value) => Number(value.toPrecision(14));
  function type(value) {
    input.value = tidy(value);
    announceEdit(input);
  }
  input.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!steps) return;
    event.preventDefault();
    const now = parseNumber(input.value);
    type(Number.isFinite(now) ? now + steps * step * (event.shiftKey ? 10 : 1) : min);
  });
  return h("input", {
    type: "range",
    min: tidy(Math.ceil(min / step) * step),
    max,
    step: tidy(step),
    tabindex: -1,
    "aria-hidden": "true",
    oninput(event) {
      event.stopPropagation();
      type(event.target.valueAsNumber);
    },
  });
}
