// Inputs for one value. Each calls `set` with a new one, and has `element`, `show`, which takes
// the value, and `read`, which gives it as a request takes it. Null leaves it to the server.

import { field, fill, h, note, options, worded } from "../dom.js";
import { badEntry } from "../panel.js";
import { NUMBER_HELP, typedNumber } from "../rows.js";
import { parsed, same } from "../state.js";

/** One of some JSON values. `choices` are [value, label, disabled]; the first that is enabled is the default. */
export function choiceInput(label, choices, set, help) {
  let shown = [];
  const control = h("select", { oninput: () => set(shown[control.selectedIndex][0]) });
  const element = field(label, control, note(worded(help)));
  function read(value, among = choices) {
    const enabled = among.filter(([, , disabled]) => !disabled).map(([each]) => each);
    return (
      enabled.find((each) => same(each, value)) ??
      (value === null && enabled.includes(null) ? null : (enabled[0] ?? null))
    );
  }
  function show(value, among = choices) {
    if (!same(among, shown)) fill(control, options(among.map(([, text, disabled]) => [text, text, disabled])));
    shown = among;
    const chosen = read(value, among);
    control.selectedIndex = among.findIndex(([each]) => same(each, chosen));
    element.hidden = among.length < 2;
  }
  return { element, read, show };
}

/** Any of some names. `choices` are as above. */
export function checksInput(label, choices, set, kind = "") {
  const oninput = () => set(boxes.filter((box) => box.checked).map((box) => box.value));
  const boxes = choices.map(([value, , disabled]) => h("input", { type: "checkbox", value, disabled, oninput }));
  const labels = boxes.map((box, at) => h("label", {}, box, choices[at][1]));
  const read = (names) =>
    choices.filter(([name, , disabled]) => !disabled && [names].flat().includes(name)).map(([name]) => name);
  function show(names) {
    const ticked = read(names);
    for (const box of boxes) box.checked = ticked.includes(box.value);
  }
  return { element: h("fieldset", { class: `checks ${kind}`, "aria-label": label }, labels), read, show };
}

/** It counts once it is left or entered: half a number can start a long computation. */
function typedInput(label, { placeholder, help, parse, faultOf }, set) {
  let shown;
  const control = h("input", {
    placeholder,
    autocomplete: "off",
    spellcheck: "false",
    onchange: () => set(parse(control.value)),
  });
  return {
    element: field(label, control, note(worded(help))),
    read(value = null) {
      if (faultOf(value)) throw badEntry(`${label}: ${faultOf(value)}.`);
      return value;
    },
    show(value = null) {
      control.ariaInvalid = Boolean(faultOf(value));
      if (same(value, shown)) return; // or what is being typed would be lost
      shown = value;
      control.value = value === null || typeof value === "string" ? (value ?? "") : JSON.stringify(value);
    },
  };
}

export function numberInput(label, placeholder, set, help) {
  const faultOf = (value) => typeof value === "string" && NUMBER_HELP;
  return typedInput(label, { placeholder, help, parse: typedNumber, faultOf }, set);
}

/** With `takesText`, what is no JSON is that text, so that it needs no quotes. */
export function jsonInput(label, { placeholder = "as JSON", takesText = false }, set, help) {
  const faultOf = (value) => typeof value === "string" && !takesText && "write it as JSON, with texts in double quotes";
  const parse = (text) => (text.trim() ? parsed(text.trim()) : null);
  return typedInput(label, { placeholder, help, parse, faultOf }, set);
}
