// A form for a method's options, made from their JSON Schema.

import { announceEdit, field, h, note, select } from "../dom.js";
import { badEntry } from "../panel.js";
import { plain, said } from "../wording.js";
import { NUMBER_HELP, parseNumber } from "./cells.js";

/** `read` gives only the options that the user set, so that the server chooses the others. */
export function optionsForm(schema) {
  const inputs = Object.entries(schema.properties ?? {})
    .map(([name, property]) => ({ name, property, ...inputFor(name, property, schema.$defs) }))
    .filter(({ control }) => control);
  return {
    fields: inputs.map(({ name, property, control }) =>
      field(name, control, note(plain(property.description))),
    ),
    read() {
      const values = inputs.map(({ name, read }) => [name, read()]);
      return Object.fromEntries(values.filter(([, value]) => value !== null));
    },
  };
}

function inputFor(name, property, definitions) {
  const kinds = (property.anyOf ?? [property]).map((kind) =>
    kind.$ref ? definitions[kind.$ref.split("/").at(-1)] : kind,
  );
  const usual = property.default ?? null;
  const choices = kinds.flatMap((kind) => (kind.type === "boolean" ? [true, false] : kind.enum ?? []));
  if (choices.length) {
    const others = choices.filter((choice) => choice !== usual);
    const control = select([["", said(usual ?? "automatic")], ...others.map((c, at) => [at, said(c)])]);
    return { control, read: () => (control.value ? others[control.value] : null) };
  }
  const numeric = kinds.some(({ type }) => type === "number" || type === "integer");
  return numeric ? numberInput(name, usual ?? "automatic") : {};
}

/** It counts once it is left or entered: half a number can start a long computation. */
export function numberInput(name, placeholder) {
  const control = h("input", {
    placeholder,
    autocomplete: "off",
    oninput: (event) => event.stopPropagation(),
    onchange: () => announceEdit(control.parentElement),
  });
  function read() {
    const value = parseNumber(control.value);
    if (Number.isNaN(value)) throw badEntry(`${name}: ${NUMBER_HELP}.`);
    return value;
  }
  return { control, read };
}
