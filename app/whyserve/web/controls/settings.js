// The controls for a request's fields. Each has `element`, `show`, which takes the state's settings,
// and `read`, which gives those of them that this model can use, as fields of a request.

import { editSettings, same } from "../state.js";
import { unitsName } from "../wording.js";
import { choiceInput, jsonInput, numberInput } from "./inputs.js";
import { methodControl, misfit } from "./method.js";

const WITHOUT_REASONS = ["senet_gates", "grad_cam"]; // gates and activations are not contributions
const WINDOWS = [3, 7, 12, 24];

export const requestOf = (model, fields) => ({ model_id: model.id, model_version: model.version, ...fields });

/** What is tried here is no decision, even on a server that records by default. */
export const trialOf = (model, fields) => ({ ...requestOf(model, fields), record: false });

/** Several controls as one. */
export function together(...controls) {
  return {
    element: controls.map(({ element }) => element),
    read: (settings) => Object.assign({}, ...controls.map((control) => control.read(settings))),
    show(settings) {
      for (const control of controls) control.show(settings);
    },
  };
}

/** The control of the field `key`, from a function of inputs.js that has all its arguments but `set`. */
export function typedControl(key, makeInput) {
  const input = makeInput((value) => editSettings({ [key]: value ?? undefined }));
  return {
    element: input.element,
    read: (settings) => (input.read(settings[key]) === null ? {} : { [key]: settings[key] }),
    show: (settings) => input.show(settings[key]),
  };
}

/** The field `key`, as one of `choices`, which are [value, label, disabled] or a function from the
 * settings to those. The first is the default. Null leaves the field out, and a lone choice is hidden. */
export function choiceControl(label, key, choices) {
  const among = (settings) => (choices instanceof Function ? choices(settings) : choices);
  const input = choiceInput(label, [], (value) => editSettings({ [key]: value }));
  const chosen = (settings) => input.read(settings[key], among(settings));
  return {
    element: input.element,
    chosen,
    read: (settings) => (chosen(settings) === null ? {} : { [key]: chosen(settings) }),
    show: (settings) => input.show(settings[key], among(settings)),
  };
}

/** The outputs that a row may be explained for, from the one that the server would choose. */
export function outputChoices({ task, outputs, decision }) {
  const named = outputs.map((name) => [[name], name]);
  const isBinary = ["classification", "ranking"].includes(task) && outputs.length === 2;
  const usual = task === "regression" ? null : (decision?.output ?? (isBinary ? outputs[1] : null));
  if (usual !== null) return [[[usual], usual], ...named.filter(([, name]) => name !== usual)];
  return named.length > 1 ? [[null, task === "classification" ? "predicted class" : "all"], ...named] : [];
}

/** Each cell, each axis, and an axis of numbers in windows of some lengths. */
function axisChoices({ axes }) {
  const along = ([name, labels]) => [
    [name, name],
    ...WINDOWS.filter((length) => typeof labels[0] === "number" && 2 * length <= labels.length).map((length) => [
      { [name]: length },
      `${length} × ${name}`,
    ]),
  ];
  return [[null, "each value"], ...Object.entries(axes).flatMap(along)];
}

/** Features, output, units, background and seed. With `method`, only the units that it works in can be chosen. */
export function scopeControl(model, { method, outputs = outputChoices(model) } = {}) {
  const isBarred = (settings, units) => Boolean(method && misfit(model, method.chosen(settings).name, units));
  const units = (settings) =>
    model.units.map((each, at) => [at ? each : null, unitsName(each), isBarred(settings, each)]);
  const others = Object.keys(model.backgrounds).filter((name) => name !== "default");
  const backgrounds = ({ hasAgainst }) =>
    hasAgainst ? [] : [[null, "default"], ...others.map((name) => [name, name])];
  const background = choiceControl("Background", "background", backgrounds);
  const seed = typedControl("seed", (set) => numberInput("Seed", 0, set));
  return together(
    choiceControl("Explain by", "by", axisChoices(model.schema)),
    choiceControl("Output", "outputs", outputs),
    choiceControl("Units", "units", units),
    background,
    seed,
  );
}

export function groupsControl() {
  const help = 'Columns to measure as one, such as `{"size": ["height", "weight"]}`.';
  return typedControl("groups", (set) => jsonInput("Groups", { placeholder: "as registered" }, set, help));
}

function reasonsControl(model, method) {
  const none = [null, "none"];
  const ways = [
    ...(model.decision ? [[{}, "for the decision"]] : []),
    [{ direction: "increase" }, "what raised it"],
    [{ direction: "decrease" }, "what lowered it"],
  ];
  const usual = model.decision || !same(model.reasons, {}) ? [...ways, none] : [none, ...ways];
  const hasNone = (settings) =>
    WITHOUT_REASONS.includes(method.chosen(settings).name) || settings.options?.neighborhood === "gaussian";
  return choiceControl("Reasons", "reasons", (settings) => (hasNone(settings) ? [none] : usual));
}

/** The controls of a request that explains rows one by one. `fixed` is as for `methodControl`. */
export function explanationSettings({ model, filling }, fixed = {}) {
  const method = methodControl(model, [["Explain each row", filling("explanations")]], { fixed });
  return together(method, scopeControl(model, { method }), reasonsControl(model, method));
}

/** The settings under which the view Why repeats a result's `request`. */
export function settingsOf({ method, options, by, outputs, units, background, seed, reasons }) {
  return {
    method,
    options,
    by,
    outputs,
    units,
    background,
    seed,
    reasons: reasons && (reasons.direction ? { direction: reasons.direction } : {}),
  };
}
