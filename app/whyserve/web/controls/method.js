// The choice of a method, with its options.

import { field, fill, folding, h, note, worded } from "../dom.js";
import { takesImage } from "../rows.js";
import { editSettings } from "../state.js";
import { counted, said, unitsName } from "../wording.js";
import { optionsForm } from "./options.js";

/** Why a model can't use a method, or null. */
export function misfit(model, name, units = model.units[0]) {
  const { reason, units: usable, needs_labels: needsLabels } = model.methods[name];
  if (needsLabels && !model.has_labels) return "it needs labels, and the model was registered without them";
  if (!usable || usable.includes(units)) return null;
  return usable.length ? `it works in ${said(usable.map(unitsName))}, and not in ${unitsName(units)}` : reason;
}

export const fits = (model, name) => model.units.some((units) => !misfit(model, name, units));

export const optionsOf = (model, method) => model.methods[method.name].options ?? method.options;

/** Options in place of defaults that can only fail: exact_shap would try every set of an image's 50 regions. */
export const startingOptions = (model, name) =>
  name === "exact_shap" && takesImage(model) ? { segments: 9 } : undefined;

/** A control like those of settings.js. `groups` are [label, methods]; those that don't fit are listed apart.
 * `fixed` are options that are sent, and not offered. */
export function methodControl(model, groups, { open = false, fixed = {} } = {}) {
  const all = groups.flatMap(([, members]) => members);
  const isUsable = ({ name }) => fits(model, name);
  const list = ([label, members]) =>
    members.some(isUsable) &&
    h(
      "optgroup",
      { label },
      members.filter(isUsable).map(({ name }) => h("option", {}, name)),
    );
  const choice = h(
    "select",
    { oninput: () => editSettings({ method: choice.value, options: startingOptions(model, choice.value) }) },
    groups.map(list),
  );
  const others = all
    .filter((each) => !isUsable(each))
    .map(({ name }) => note(h("code", {}, name), " ", worded(misfit(model, name))));
  const [summary, holder, forms] = [note(), h("div"), new Map()];
  const isBarred = (name, { hasAgainst }) => Boolean(hasAgainst) && model.methods[name].takes_against === false;
  const chosen = (settings) =>
    all.find((each) => each.name === settings.method && isUsable(each) && !isBarred(each.name, settings)) ??
    all.find(isUsable);

  function formOf(method) {
    if (!forms.has(method)) {
      const context = { model, unusable: model.methods[method.name].unusable_options };
      const set = (options) => editSettings({ method: method.name, options: options ?? undefined });
      const schema = optionsOf(model, method);
      const offered = Object.entries(schema.properties ?? {}).filter(([name]) => !(name in fixed));
      forms.set(method, optionsForm({ ...schema, properties: Object.fromEntries(offered) }, context, set));
    }
    return forms.get(method);
  }
  // Another version may not have the method that the options are for.
  const given = (settings) => (chosen(settings).name === settings.method ? settings.options : null);
  let shown;
  return {
    element: [
      field("Method", choice, summary),
      holder,
      others.length > 0 && folding(`Why not ${counted(others.length, "other method")}`, { kind: "inset" }, others),
    ],
    chosen,
    read(settings) {
      const options = { ...formOf(chosen(settings)).read(given(settings)), ...fixed };
      return { method: chosen(settings).name, ...(Object.keys(options).length > 0 && { options }) };
    },
    show(settings) {
      const method = chosen(settings);
      const form = formOf(method);
      form.show(given(settings));
      for (const option of choice.options) option.disabled = isBarred(option.value, settings);
      choice.value = method.name;
      if (method === shown) return;
      shown = method;
      fill(summary, worded(method.summary));
      fill(holder, form.element.length > 0 && folding("Options", { kind: "inset", open }, form.element));
    },
  };
}
