// A form for a method's options, made from their JSON Schema. It is an input like those of inputs.js.

import { h, note, worded } from "../dom.js";
import { said } from "../wording.js";
import { checksInput, choiceInput, jsonInput, numberInput } from "./inputs.js";

const OF_RECORDS = ["every"]; // stored rows have no times
const OF_COLUMNS = ["mutable", "features", "by"];

/** `unusable` has, by option, the values that this model can't take. */
export function optionsForm(schema, { model, unusable = {}, definitions = schema.$defs, prefix = "" }, set) {
  let values = null;
  const inputs = Object.entries(schema.properties ?? {})
    .filter(([name]) => !OF_RECORDS.includes(name))
    .map(([name, property]) => {
      const setOne = (value) => set(present({ ...values, [name]: value }));
      return [name, inputFor(prefix + name, property, { model, unusable, definitions }, setOne)];
    });
  return {
    element: inputs.map(([, { element }]) => element),
    read: (given) => present(Object.fromEntries(inputs.map(([name, { read }]) => [name, read(given?.[name] ?? null)]))),
    show(given) {
      values = given;
      for (const [name, { show }] of inputs) show(given?.[name] ?? null);
    },
  };
}

/** Without the options that are left alone; null if all are. */
function present(values) {
  const entries = Object.entries(values).filter(([, value]) => value !== null);
  return entries.length ? Object.fromEntries(entries) : null;
}

function inputFor(name, property, context, set) {
  const { model, unusable, definitions } = context;
  const { default: usual = null, description: help } = property;
  const kinds = (property.anyOf ?? [property]).map((kind) =>
    kind.$ref ? definitions[kind.$ref.split("/").at(-1)] : kind,
  );
  const takes = (...types) => kinds.some(({ type }) => types.includes(type));
  const listed = kinds.flatMap((kind) => (kind.type === "boolean" ? [true, false] : (kind.enum ?? [])));
  const values = name.endsWith(" class") ? classesOf(model) : name.endsWith("output") ? model.outputs : listed;
  if (values.length || name.endsWith(" class")) {
    const others = values.filter((value) => value !== usual && !unusable[name]?.includes(value));
    return choiceInput(
      name,
      [[null, said(usual ?? "automatic")], ...others.map((value) => [value, said(value)])],
      set,
      help,
    );
  }
  if (OF_COLUMNS.includes(name)) return columnsInput(name, model, set, help);
  if (takes("number", "integer") && !takes("string", "array"))
    return numberInput(name, usual ?? "automatic", set, help);
  if (kinds[0].properties) return optionsForm(kinds[0], { ...context, prefix: `${name} ` }, set);
  return jsonInput(
    name,
    { placeholder: takes("string", "integer") ? "automatic" : "as JSON", takesText: takes("string") },
    set,
    help,
  );
}

function classesOf({ decision, task, outputs }) {
  return [
    ...new Set([...(decision ? [decision.below, decision.above] : []), ...(task === "regression" ? [] : outputs)]),
  ];
}

function columnsInput(name, { schema, actions, attributes }, set, help) {
  const fixed = name === "mutable" ? [...(actions?.fixed ?? []), ...attributes] : [];
  const columns = schema.columns.filter((column) => !column.free_text).map((column) => column.name);
  const names = [...new Set([...(name === "by" ? attributes : []), ...columns])];
  const choices = names.map((each) => [each, fixed.includes(each) ? `${each} (fixed)` : each, fixed.includes(each)]);
  const orNull = (ticked) => (ticked.length ? ticked : null);
  const { element, read, show } = checksInput(name, choices, (ticked) => set(orNull(ticked)), "columns");
  return {
    element: h("div", {}, h("code", {}, name), note(worded(help)), element),
    read: (given) => orNull(read(given)),
    show,
  };
}
