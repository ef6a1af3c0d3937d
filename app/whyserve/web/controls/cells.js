// The input for one column of a row, chosen by the column's kind.

import { field, fill, h, options } from "../dom.js";
import { isMistyped, takesNumber, typedNumber } from "../rows.js";
import { same } from "../state.js";
import { plainNumber, said } from "../wording.js";

const SLIDER_STEPS = 100;

/** `set` is called with each new value. `show` takes the value, and the one that a plan replaced. */
export function cell(column, set, generates) {
  const categories = column.kind === "boolean" ? [true, false] : column.categories;
  const ofText = column.kind === "texts" ? textsCell : generates ? sentenceCell : textCell;
  const make = categories ? choiceCell : takesNumber(column) ? numberCell : ofText;
  const { input, extras, show } = make({ ...column, categories }, set);
  const earlier = h("p", { class: "note" });
  const element = field(column.name, input, extras, earlier);
  return {
    element,
    input,
    show(value, was) {
      show(value);
      const isChanged = was !== undefined && !same(was, value);
      element.classList.toggle("changed", isChanged);
      fill(earlier, isChanged && `Was ${said(was)}.`);
    },
  };
}

function textCell({ free_text: isProse }, set) {
  const oninput = () => set(isProse ? input.value : input.value || null);
  const input = isProse
    ? h("textarea", { class: "prose", rows: 6, dir: "auto", oninput })
    : h("input", { placeholder: "missing", oninput });
  function show(value) {
    if (input.value !== String(value ?? "")) input.value = value ?? "";
  }
  return { input, show };
}

/** A box for each source. */
function textsCell(_, set) {
  const [list, boxes] = [h("div", { class: "texts" }), []];
  const held = () => boxes.map((box) => box.value);
  function line(at) {
    boxes[at] = h("textarea", {
      class: "prose",
      rows: 3,
      dir: "auto",
      "aria-label": `Source ${at}`,
      onchange: () => set(held()),
    });
    const onclick = () => set(held().toSpliced(at, 1));
    return h("div", {}, boxes[at], h("button", { onclick, "aria-label": `Remove source ${at}` }, "×"));
  }
  let shown;
  function show(value) {
    if (same(value, shown)) return; // or what is being typed would be lost
    shown = value;
    const texts = Array.isArray(value) ? value : [];
    if (texts.length !== boxes.length) {
      boxes.length = 0;
      fill(
        list,
        texts.map((_, at) => line(at)),
      );
    }
    for (const [at, text] of texts.entries()) boxes[at].value = text;
  }
  return { input: list, extras: h("button", { onclick: () => set([...held(), ""]) }, "Add a source"), show };
}

/** It counts once it is left: a language model takes seconds. */
function sentenceCell({ name }, set) {
  let shown;
  const isAnswer = name === "answer";
  const input = h("textarea", {
    class: "prose",
    rows: 2,
    dir: "auto",
    placeholder: isAnswer && "the model's own",
    onchange: () => set(isAnswer ? input.value || null : input.value),
  });
  function show(value) {
    if (value !== shown) input.value = value ?? "";
    shown = value;
  }
  return { input, show };
}

function choiceCell({ categories }, set) {
  let values = [];
  const input = h("select", { oninput: () => set(values[input.selectedIndex]) });
  function show(value) {
    if (!values.includes(value)) {
      values = [...new Set([...categories, value, null])];
      fill(input, options(values.map((each) => (each === null ? "(missing)" : said(each)))));
    }
    input.selectedIndex = values.indexOf(value);
  }
  return { input, show };
}

function numberCell(column, set) {
  const { min, max } = column;
  const hint = h("p", { class: "note" });
  const input = h("input", {
    placeholder: "missing",
    autocomplete: "off",
    oninput: () => set(typedNumber(input.value)),
  });
  const slider = min < max && rangeOf(column, input, set);
  function show(value) {
    // "4." is 4, and must stay as it is typed.
    if (typedNumber(input.value) !== value)
      input.value = value instanceof Object ? JSON.stringify(value) : (value ?? "");
    const isOutside = Number.isFinite(value) && min !== null && (value < min || value > max);
    if (isMistyped(value)) input.ariaInvalid = true;
    fill(hint, isOutside && `Outside the stored sample: ${plainNumber(min)} to ${plainNumber(max)}.`);
    if (slider && Number.isFinite(value)) slider.value = value;
  }
  return { input, extras: [slider, hint], show };
}

/** The slider is for the pointer. From the keyboard, the up and down arrows move it. */
function rangeOf({ kind, min, max }, input, set) {
  const rough = 10 ** Math.floor(Math.log10((max - min) / SLIDER_STEPS));
  const step = kind === "integer" ? Math.max(rough, 1) : rough;
  const tidy = (value) => (Math.abs(value) < 1e-9 * step ? 0 : Number(value.toPrecision(14)));
  input.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!steps) return;
    event.preventDefault();
    const now = typedNumber(input.value);
    set(tidy(Number.isFinite(now) ? now + steps * step * (event.shiftKey ? 10 : 1) : min));
  });
  return h("input", {
    type: "range",
    min: tidy(Math.ceil(min / step) * step),
    max,
    step: tidy(step),
    tabindex: -1,
    "aria-hidden": "true",
    oninput: ({ target }) => set(tidy(target.valueAsNumber)),
  });
}
