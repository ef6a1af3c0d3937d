// The rows that the state holds: what they stand for, and how a request gets them.

import { badEntry, showResult } from "./panel.js";
import { go, isObject, link, TOO_LONG } from "./state.js";

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const JSON_HELP = 'The row must be one JSON object of columns and values, such as {"age": 41}.';
const LOST = "The address could not hold its row, which was too long. Choose a sample, or give the row again.";
const LONGEST_SAMPLE = 20_000;

export const NUMBER_HELP = "write a number such as 1250.5, with a point and no commas";

/** A number, null for an empty text, or else the text. A comma is refused: 1,250 reads two ways. */
export function typedNumber(text) {
  const trimmed = text.trim().replaceAll("−", "-");
  if (!trimmed) return null;
  return DECIMAL.test(trimmed) && Number.isFinite(Number(trimmed)) ? Number(trimmed) : text;
}

export const isMistyped = (value) => typeof value === "string" && typeof typedNumber(value) === "string";

export const takesNumber = ({ kind, categories }) => !categories && (kind === "number" || kind === "integer");

export const takesImage = (model) => model.schema.columns[0].kind === "image";

/** The row that a value of the state stands for, or the text in its place. */
export function rowOf(model, value) {
  return value === null || value === undefined || Number.isInteger(value)
    ? (model.samples[value] ?? model.samples[0])
    : value;
}

/** The sample itself where an address can hold it, since another version has other samples. */
export const sampleAt = (model, at) =>
  JSON.stringify(model.samples[at]).length > LONGEST_SAMPLE ? at : model.samples[at];

/** The row for a request, whose field is `field`. Throws if an entry can't be sent as it stands. */
export function instanceOf(model, value, field = "instances") {
  const row = rowOf(model, value);
  if (!isObject(row)) throw badEntry(row === TOO_LONG ? LOST : JSON_HELP);
  const mistyped = model.schema.columns.filter((column) => takesNumber(column) && isMistyped(row[column.name]));
  const message = `${NUMBER_HELP}, or nothing for a missing value.`;
  if (mistyped.length)
    throw badEntry(
      "",
      mistyped.map(({ name }) => ({ loc: [field, 0, name], message })),
    );
  return row;
}

/** The state's rows with this version's columns. `added` names those that a sample had to give. */
export function fittedRows(model, { row, against }) {
  const [first] = model.samples;
  const fitted = (own) => {
    if (!isObject(own)) return own;
    return Object.fromEntries(Object.keys(first).map((name) => [name, (Object.hasOwn(own, name) ? own : first)[name]]));
  };
  const added = isObject(row) ? Object.keys(first).filter((name) => !Object.hasOwn(row, name)) : [];
  return { row: fitted(row) ?? sampleAt(model, 0), against: fitted(against), added };
}

const toRow = (model, row, more) => ({
  view: "row",
  record: null,
  was: null,
  ...fittedRows(model, { row, against: null }),
  ...more,
});

/** Explains a row in the view Why. `more` are other changes of the state. */
export function openRow(model, row, more) {
  go(toRow(model, row, more));
  showResult();
}

export const rowLink = (model, row, text, more) => link(toRow(model, row, more), text, showResult);
