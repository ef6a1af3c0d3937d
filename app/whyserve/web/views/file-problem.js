// Why a file was refused, in the page's own words, with the controls that mend it.

import { DIALECT_LABELS } from "../controls/batch.js";
import { h, note } from "../dom.js";
import { counted } from "../wording.js";

const FAULTS_SHOWN = 8;
const FAULTS_SENT = 20; // the server stops looking after so many
const FLAG = /--(separator|decimal|date-order|encoding|header-row|sheet|na|text)\b/g;
const KINDS = "Choose a CSV, Parquet, JSON Lines or xlsx file.";
const ABSENT = "this column is absent; ";

/** What the server says of a file, with the page's controls in place of flags, and cells in place of JSON. */
export function inPageWords(message) {
  return message
    .replace(`${ABSENT}send null if the value is missing`, "add this column; its cells may be empty")
    .replace(ABSENT, "")
    .replace(
      /^(a data file's name ends in one of|this model takes no images).*/,
      `this kind of file can't be read. ${KINDS}`,
    )
    .replace(/^it can't be read( as \w+)?\. \w+: .*/s, "it is damaged, or not the kind of file that its name says.")
    .replace(/^Instance(s? \d)/, "Row$1")
    .replace("`skipped` says why", "the table of rows says why")
    .replace(/\bpass (?=--)/g, "set ")
    .replace(FLAG, (_, flag) => `“${DIALECT_LABELS[flag.replace("-", "_")]}”`)
    .replace(/(?<!write )\bnull\b/g, "an empty cell");
}

/** `remedies` are the functions `point`, which takes a field of the dialect, `skipBadRows` and `choose`. */
export function fileProblem(name, { message, errors }, remedies) {
  const faults = errors.length ? errors : [{ loc: [], message }];
  const absent = faults.filter(({ message }) => message.startsWith(ABSENT));
  const fields = new Set(
    faults.flatMap(({ message }) => [...message.matchAll(FLAG)].map(([, flag]) => flag.replace("-", "_"))),
  );
  const isOfRows =
    !absent.length && faults.every(({ loc }) => loc.some(Number.isInteger) && !Number.isInteger(loc.at(-1)));
  const count = (noun) => (faults.length < FAULTS_SENT ? "" : "at least ") + counted(faults.length, noun);
  const title = absent.length
    ? `lacks ${count("column")}`
    : isOfRows
      ? `has ${count("bad cell")}`
      : "can't be explained as it is";
  return h(
    "div",
    { class: "card problem", role: "alert" },
    h("h2", {}, `The file ${title}`),
    note(name, faults.length > FAULTS_SHOWN && `. These are the first ${FAULTS_SHOWN}.`),
    faults.slice(0, FAULTS_SHOWN).map(line),
    h(
      "div",
      { class: "buttons" },
      [...fields].map((field) =>
        h("button", { onclick: () => remedies.point(field) }, `Set “${DIALECT_LABELS[field]}”`),
      ),
      isOfRows && h("button", { onclick: remedies.skipBadRows }, "Skip bad rows"),
      h("button", { onclick: remedies.choose }, "Choose another file"),
    ),
  );
}

/** A reader names a line, as an editor counts them. Later checks name a row, as the results do. */
function line({ loc: [field, ...loc], message }) {
  const place = (part) =>
    Number.isInteger(part) ? (field === "line" ? `Line ${part} of the file` : `Row ${part}`) : part;
  const where = [...(["line", "instances", "file", undefined].includes(field) ? [] : [field]), ...loc.map(place)];
  const words = inPageWords(message).replaceAll("`", "");
  return h(
    "p",
    {},
    where.length ? [h("b", {}, where.join(", ")), ": ", words] : words[0].toUpperCase() + words.slice(1),
  );
}
