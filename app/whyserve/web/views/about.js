// What the registry knows of the model.

import { fits, misfit } from "../controls/method.js";
import { card, facts, h, note, worded } from "../dom.js";
import { longTable } from "../lists.js";
import { counted, moment, number, plainNumber, said, unitsName } from "../wording.js";

const COLUMNS_LISTED = 30;
const CATEGORIES_LISTED = 12;

export function aboutView({ model, methods: known }) {
  const { columns, groups, axes } = model.schema;
  const backgrounds = Object.entries(model.backgrounds).map(([name, rows]) => `${name} (${counted(rows, "row")})`);
  const summary = facts([
    ["Format", model.format],
    ["Task", model.task],
    ["Query column", model.query_column],
    ["Outputs", listed(model.outputs)],
    ["Units", said(model.units)],
    ["Decision", model.decision && ruleSaid(model.decision)],
    ["Attributes", said(model.attributes) || null],
    ["Backgrounds", said(backgrounds)],
    ["Stored sample", `${counted(model.sample_rows, "row")}, ${model.has_labels ? "with" : "without"} labels`],
    ["auto picks", model.auto],
    ["Registered", moment(model.created_at)],
    ["Fingerprint", model.fingerprint],
    ...Object.entries(axes).map(([name, labels]) => [`Axis ${name}`, listed(labels)]),
    ...Object.entries(groups).map(([name, members]) => [`Group ${name}`, said(members)]),
    ...actionFacts(model.actions),
  ]);
  const methods = known.map(({ name, summary }) => {
    const reason = misfit(model, name);
    const usable = fits(model, name);
    const badge = h("span", { class: usable ? "badge exact" : "badge off" }, usable ? "usable" : "not usable");
    return h("div", {}, h("code", {}, name), " ", badge, note(worded(reason ?? summary)));
  });
  const rows = columns.map((column) => [column.name, column.free_text ? "free text" : column.kind, valuesOf(column)]);
  const cards = [
    card(h("h2", {}, `${model.id}, version ${model.version}`), summary),
    model.advice.length > 0 &&
      card(
        h("h2", {}, "To make it quicker"),
        model.advice.map((text) => h("p", {}, worded(text))),
      ),
    card(h("h2", {}, "Methods"), methods),
    card(
      h("h2", {}, counted(columns.length, "column")),
      longTable("Columns", ["Name", "Kind", "Values"], rows, { few: COLUMNS_LISTED }),
    ),
  ];
  return { output: h("div", { class: "stack" }, cards) };
}

function ruleSaid({ above, below, threshold, output, units }) {
  return `“${above}” from ${number(threshold)} up, in ${unitsName(units)} for ${output ?? "each label"}; else “${below}”`;
}

function actionFacts(actions) {
  if (!actions) return [];
  const given = (constraint) => Object.fromEntries(Object.entries(constraint).filter(([, value]) => value !== null));
  return [
    ...(actions.fixed.length ? [["Plans never change", said(actions.fixed)]] : []),
    ...Object.entries(actions.constraints).map(([name, constraint]) => [`Plans for ${name}`, said(given(constraint))]),
    ...Object.entries(actions.computed).map(([name, parts]) => [`Plans compute ${name}`, parts.join(" ")]),
    ...(actions.relations.length ? [["Plans keep", said(actions.relations.map((parts) => parts.join(" ")))]] : []),
  ];
}

function listed(values) {
  const more = values.length - CATEGORIES_LISTED;
  return said(values.slice(0, CATEGORIES_LISTED)) + (more > 0 ? ` and ${number(more)} more` : "");
}

function valuesOf({ categories, shape, min, max }) {
  if (categories) return listed(categories);
  const end = (value) => (typeof value === "number" ? plainNumber(value) : value);
  const range = min === null ? "" : `${end(min)} to ${end(max)}`;
  return shape ? `${shape.join(" × ")}, from ${range}` : range;
}
