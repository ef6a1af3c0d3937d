// The controls for a request's fields. Each has `element`, and `read`, which gives its fields.

import { field, fill, folding, h, note, select } from "../dom.js";
import { plain } from "../wording.js";
import { numberInput, optionsForm } from "./options.js";

export const requestOf = (model, ...controls) =>
  Object.assign({ model_id: model.id, model_version: model.version }, ...controls.map((c) => c.read()));

/** `groups` are [label, methods]. A method that the model can't use is listed, and disabled. */
export function methodControl(model, groups) {
  const methods = groups.flatMap(([, members]) => members);
  const option = ({ name }) => h("option", { disabled: !model.methods[name]?.usable }, name);
  const lists = groups.map(([label, members]) => h("optgroup", { label }, members.map(option)));
  const choice = h("select", { oninput: draw }, lists);
  const summary = note();
  const holder = h("div");
  let method, form;
  function draw() {
    method = methods.find(({ name }) => name === choice.value);
    form = optionsForm(method.options);
    fill(summary, plain(method.summary));
    fill(holder, form.fields.length > 0 && folding("Options", { kind: "inset" }, form.fields));
  }
  draw();
  return {
    element: [field("Method", choice, summary), holder],
    chosen: () => method,
    read() {
      const options = form.read();
      return { method: method.name, ...(Object.keys(options).length && { options }) };
    },
  };
}

export function scopeControl(model) {
  const classes = model.task === "classification";
  const named = model.outputs.map((name, at) => [at, name]);
  const binary = classes && named.length === 2;
  const usual = classes ? "predicted class" : "all";
  const single = binary || named.length === 1;
  const output = select(single ? named.reverse() : [["", usual], ...named]);
  const units = select(model.units);
  const background = select(Object.keys(model.backgrounds));
  background.value = "default";
  const seed = numberInput("Seed", 0);
  const offered = (label, control) => control.length > 1 && field(label, control);
  return {
    element: [
      offered("Output", output),
      offered("Units", units),
      offered("Background", background),
      field("Seed", seed.control),
    ],
    /** Rows average best for one output. Importances are of all outputs, unless one is chosen. */
    suitSummary(ofRows) {
      if (single) return;
      output.options[0].text = ofRows ? usual : "all";
      output.selectedIndex = ofRows ? 1 : 0;
    },
    read: () => ({
      ...(output.value && output.length > 1 && { outputs: [model.outputs[output.value]] }),
      ...(units.selectedIndex && { units: units.value }),
      ...(background.value !== "default" && { background: background.value }),
      ...(seed.read() && { seed: seed.read() }),
    }),
  };
}

/** Gates and slopes are not contributions, so they give no reasons. */
export function reasonsControl(model, method) {
  const choice = select([["", "none"], ["increase", "what raised it"], ["decrease", "what lowered it"]]);
  choice.value = Object.keys(model.reasons).length ? "increase" : "";
  return {
    element: field("Reasons", choice),
    read() {
      const { method: name, options } = method.read();
      choice.disabled = name === "senet_gates" || options?.neighborhood === "gaussian";
      return choice.value && !choice.disabled ? { reasons: { direction: choice.value } } : {};
    },
  };
}

/** The controls of a request that explains rows one by one. */
export function explanationSettings({ model, rowMethods }) {
  const method = methodControl(model, [["Explain each row", rowMethods]]);
  return [method, scopeControl(model), reasonsControl(model, method)];
}
