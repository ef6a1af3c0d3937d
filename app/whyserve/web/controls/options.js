// A form for a method's options, made from their JSON Schema. Each input reads null while it is
// left alone, so that the server chooses.

import { announceEdit, field, h, note, select, worded } from "../dom.js";
import { badEntry } from "../panel.js";
import { said } from "../wording.js";
import { NUMBER_HELP, parseNumber } from "./cells.js";

const OF_COLUMNS = ["mutable", "features"];

export function optionsForm(schema, model, definitions = schema.$defs, prefix = "") {
  const inputs = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const input = inputFor(prefix + name, property, definitions, model);
    return { name, fields: input.fields ?? field(prefix + name, input.control, note(worded(property.description))), ...input };
  });
  return {
    fields: inputs.map(({ fields }) => fields),
    read: () => Object.fromEntries(inputs.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== null)),
    write: (values) => inputs.forEach(({ name, write }) => write(values?.[name] ?? null)),
  };
}

function inputFor(name, property, definitions, model) {
  const kinds = (property.anyOf ?? [property]).map((kind) => (kind.$ref ? definitions[kind.$ref.split("/").at(-1)] : kind));
  const usual = property.default ?? null;
  if (name.endsWith(" class")) return choiceInput(classesOf(model), usual);
  const choices = name.endsWith("output") ? model.outputs : kinds.flatMap((kind) => (kind.type === "boolean" ? [true, false] : kind.enum ?? []));
  if (choices.length) return choiceInput(choices, usual);
  if (OF_COLUMNS.includes(name)) return columnsInput(name, property, model);
  if (kinds.some(({ type }) => type === "number" || type === "integer")) return numberInput(name, usual ?? "automatic");
  if (!kinds[0].properties) return jsonInput(name);
  const form = optionsForm(kinds[0], model, definitions, `${name} `);
  return { ...form, read: () => (Object.keys(form.read()).length ? form.read() : null) };
}

function classesOf({ decision, task, outputs }) {
  return [...new Set([...(decision ? [decision.below, decision.above] : []), ...(task === "regression" ? [] : outputs)])];
}

function choiceInput(choices, usual) {
  const values = [null, ...choices.filter((choice) => choice !== usual)];
  const control = select(values.map((value, at) => [at, said(value ?? usual ?? "automatic")]));
  return { control, read: () => values[control.value], write: (value) => (control.value = Math.max(values.indexOf(value), 0)) };
}

function columnsInput(name, { description }, { schema, actions }) {
  const fixed = new Set(name === "mutable" ? actions?.fixed : []);
  const boxes = schema.columns.map((column) => h("input", { type: "checkbox", value: column.name, disabled: fixed.has(column.name) }));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  const checks = h("fieldset", { class: "checks columns", "aria-label": name }, boxes.map((box) => h("label", {}, box, box.value, box.disabled && " (fixed)")));
  return {
    fields: h("div", {}, h("code", {}, name), note(worded(description)), checks),
    read: () => (ticked().length ? ticked() : null),
    write: (names) => boxes.forEach((box) => (box.checked = !box.disabled && Array.isArray(names) && names.includes(box.value))),
  };
}

/** It counts once it is left or entered: half a number can start a long computation. */
function typedInput(placeholder) {
  const control = h("input", {
    placeholder,
    autocomplete: "off",
    oninput: (event) => event.stopPropagation(),
    onchange: () => announceEdit(control.parentElement),
  });
  return { control, write: (value) => (control.value = value === null ? "" : JSON.stringify(value)) };
}

export function numberInput(name, placeholder) {
  const input = typedInput(placeholder);
  function read() {
    const value = parseNumber(input.control.value);
    if (Number.isNaN(value)) throw badEntry(`${name}: ${NUMBER_HELP}.`);
    return value;
  }
  return { ...input, read };
}

function jsonInput(name) {
  const input = typedInput("as JSON");
  function read() {
    try {
      return JSON.parse(input.control.value.trim() || "null");
    } catch {
      throw badEntry(`${name}: write it as JSON, with texts in double quotes.`);
    }
  }
  return { ...input, read };
}
