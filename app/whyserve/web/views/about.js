// What the registry knows of the model.

import { card, facts, h, table } from "../dom.js";
import { counted, number, plain, said } from "../wording.js";

const COLUMNS_LISTED = 500;
const CATEGORIES_LISTED = 12;

export function aboutView({ model, rowMethods, datasetMethods }) {
  const { columns, groups } = model.schema;
  const backgrounds = Object.entries(model.backgrounds).map(([name, rows]) => `${name} (${counted(rows, "row")})`);
  const summary = facts([
    ["Format", model.format],
    ["Task", model.task],
    ["Outputs", listed(model.outputs)],
    ["Units", said(model.units)],
    ["Backgrounds", said(backgrounds)],
    ["Stored sample", `${counted(model.sample_rows, "row")}, ${model.has_labels ? "with" : "without"} labels`],
    ["auto picks", model.auto],
    ["Registered", new Date(model.created_at).toLocaleString()],
    ["Fingerprint", model.fingerprint],
    ...Object.entries(groups).map(([name, members]) => [`Group ${name}`, said(members)]),
  ]);
  const methods = [...rowMethods, ...datasetMethods].map(({ name, summary }) => {
    const { usable, reason } = model.methods[name];
    const badge = h("span", { class: usable ? "badge exact" : "badge off" }, usable ? "yes" : "no");
    return [h("code", {}, name), badge, plain(usable ? summary : reason)];
  });
  const rows = columns.slice(0, COLUMNS_LISTED).map((column) => [column.name, column.kind, valuesOf(column)]);
  const shown = rows.length < columns.length ? `The first ${rows.length} of ` : "";
  const cards = [
    card(h("h2", {}, `${model.id}, version ${model.version}`), summary),
    model.advice.length > 0 && card(h("h2", {}, "To make it quicker"), model.advice.map((text) => h("p", {}, plain(text)))),
    card(h("h2", {}, "Methods"), table("Methods", ["Method", "Usable", "What it gives, or why not"], methods)),
    card(h("h2", {}, shown + counted(columns.length, "column")), table("Columns", ["Name", "Kind", "Values"], rows)),
  ];
  return { output: h("div", { class: "stack" }, cards) };
}

function listed(values) {
  const more = values.length - CATEGORIES_LISTED;
  return said(values.slice(0, CATEGORIES_LISTED)) + (more > 0 ? ` and ${number(more)} more` : "");
}

function valuesOf({ categories, shape, min, max }) {
  if (categories) return listed(categories);
  const range = min === null ? "" : `${min} to ${max}`;
  return shape ? `${shape.join(" × ")}, from ${range}` : range;
}
