// The controls for a request's fields. Each has `element`, `read`, which gives its fields, and
// `write`, which takes those of them that this model can use.

import { field, fill, folding, h, note, select, worded } from "../dom.js";
import { counted, said, unitsName } from "../wording.js";
import { numberInput, optionsForm } from "./options.js";

export const requestOf = (model, ...controls) =>
  Object.assign({ model_id: model.id, model_version: model.version }, ...controls.map((c) => c.read()));

/** What is tried here is no decision, even on a server that records by default. */
export const trialOf = (model, ...controls) => ({ ...requestOf(model, ...controls), record: false });

/** Why a model can't use a method, or null. */
export function misfit(model, name, units = model.units[0]) {
  const { reason, units: usable, needs_labels: needsLabels } = model.methods[name];
  if (needsLabels && !model.has_labels) return "it needs labels, and the model was registered without them";
  if (!usable || usable.includes(units)) return null;
  return usable.length ? `it works in ${said(usable.map(unitsName))}, and not in ${unitsName(units)}` : reason;
}

export const fits = (model, name) => model.units.some((units) => !misfit(model, name, units));

/** One of some values, of which the first is the default. */
export function choiceControl(label, key, values, wording = String) {
  const control = select(values.map((value, at) => [at, wording(value)]));
  const chosen = () => values[control.value];
  return {
    element: field(label, control),
    chosen,
    read: () => (control.selectedIndex > 0 ? { [key]: chosen() } : {}),
    write: (fields) => (control.selectedIndex = Math.max(values.indexOf(fields[key]), 0)),
  };
}

/** `groups` are [label, methods]. Those that don't fit are listed apart, with the reason. */
export function methodControl(model, groups, { open = false } = {}) {
  const all = groups.flatMap(([, members]) => members);
  const usable = ({ name }) => fits(model, name);
  const lists = groups.map(([label, members]) => members.some(usable) && h("optgroup", { label }, members.filter(usable).map(({ name }) => h("option", {}, name))));
  const choice = h("select", { oninput: draw }, lists);
  const others = all.filter((each) => !usable(each)).map(({ name }) => note(h("code", {}, name), " ", worded(misfit(model, name))));
  const summary = note();
  const holder = h("div");
  let method, form;
  function draw() {
    method = all.find(({ name }) => name === choice.value);
    form = optionsForm(model.methods[method.name].options ?? method.options, model);
    fill(summary, worded(method.summary));
    fill(holder, form.fields.length > 0 && folding("Options", { kind: "inset", open }, form.fields));
  }
  draw();
  return {
    element: [field("Method", choice, summary), holder, others.length > 0 && folding(`Why not ${counted(others.length, "other method")}`, { kind: "inset" }, others)],
    chosen: () => method,
    read() {
      const options = form.read();
      return { method: method.name, ...(Object.keys(options).length && { options }) };
    },
    write({ method: name, options }) {
      choice.value = name;
      const isKept = choice.selectedIndex >= 0;
      if (!isKept) choice.selectedIndex = 0;
      draw();
      if (isKept) form.write(options ?? {});
    },
  };
}

/** With `predicted`, the server chooses a classifier's output, even among two. */
export function scopeControl(model, { predicted = false } = {}) {
  const classes = model.task === "classification";
  const named = model.outputs.map((name, at) => [at, name]);
  const usual = classes ? (named.length === 2 ? "automatic" : "predicted class") : "all";
  const single = (classes && named.length === 2 && !predicted) || named.length === 1;
  const output = select(single ? named.reverse() : [["", usual], ...named]);
  const units = choiceControl("Units", "units", model.units);
  const backgrounds = [...new Set(["default", ...Object.keys(model.backgrounds)])];
  const background = choiceControl("Background", "background", backgrounds);
  const seed = numberInput("Seed", 0);
  return {
    element: [
      output.length > 1 && field("Output", output),
      model.units.length > 1 && units.element,
      backgrounds.length > 1 && background.element,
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
      ...units.read(),
      ...background.read(),
      ...(seed.read() && { seed: seed.read() }),
    }),
    write(fields) {
      output.value = fields.outputs?.length === 1 ? model.outputs.indexOf(fields.outputs[0]) : "";
      if (output.selectedIndex < 0) output.selectedIndex = 0;
      units.write(fields);
      background.write(fields);
      seed.write(fields.seed || null);
    },
  };
}

/** Gates, slopes and activations are not contributions, so they give no reasons. */
export function reasonsControl(model, method) {
  const choice = select([["", "none"], ...(model.decision ? [["decision", "for the decision"]] : []), ["increase", "what raised it"], ["decrease", "what lowered it"]]);
  choice.selectedIndex = model.decision || Object.keys(model.reasons).length ? 1 : 0;
  return {
    element: field("Reasons", choice),
    read() {
      const { method: name, options } = method.read();
      choice.disabled = ["senet_gates", "grad_cam"].includes(name) || options?.neighborhood === "gaussian";
      if (!choice.value || choice.disabled) return {};
      return { reasons: choice.value === "decision" ? {} : { direction: choice.value } };
    },
    write({ reasons }) {
      choice.value = reasons ? (reasons.direction ?? choice.options[1].value) : "";
    },
  };
}

/** The controls of a request that explains rows one by one. */
export function explanationSettings({ model, filling }) {
  const method = methodControl(model, [["Explain each row", filling("explanations")]]);
  return [method, scopeControl(model), reasonsControl(model, method)];
}
