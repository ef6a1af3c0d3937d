// Overall: the model over its stored sample.

import { json } from "../api.js";
import { methodControl } from "../controls/method.js";
import { choiceControl, groupsControl, outputChoices, scopeControl, together, trialOf } from "../controls/settings.js";
import { card, controlCard, h, note, worded } from "../dom.js";
import { Panel } from "../panel.js";
import { figures, foldedListings, listings, provenance, takeaways, warnings } from "../result.js";
import { editSettings } from "../state.js";
import { number, said } from "../wording.js";

const SIZES = [100, 400, 1000];
const MOST_COHORTS = 20;
const ADVISED_GROUPS = /: "groups": (\{.*\})$/s;

export function modelView({ model, filling }) {
  const method = methodControl(model, [
    ["What matters, on average", filling("explanations")],
    ["What it can't do without", filling("importances").filter(({ name }) => name !== "drift")],
    ["How it responds", filling("effects")],
    ["How well it does, and for whom", [...filling("performance"), ...filling("disparities")]],
  ]);
  const isOfRows = (settings) => method.chosen(settings).fills === "explanations";
  const ofRows = (choices) => (settings) => (isOfRows(settings) ? choices : []);
  const sizes = SIZES.filter((size) => size < model.sample_rows).map((size) => [size, number(size)]);
  const few = model.schema.columns.filter(
    ({ kind, categories }) => kind === "boolean" || categories?.length <= MOST_COHORTS,
  );
  const controls = together(
    method,
    choiceControl("Rows", "rows", ofRows([...sizes, [null, `all ${number(model.sample_rows)}`]])),
    choiceControl(
      "For each",
      "group_by",
      ofRows([[null, "all rows together"], ...few.map(({ name }) => [name, name])]),
    ),
    scopeControl(model, { method, outputs: (settings) => summaryOutputs(model, isOfRows(settings)) }),
    ...(model.schema.columns.length > 1 ? [groupsControl()] : []),
  );
  const panel = new Panel((asked, signal) => summarize(model, asked, signal));
  return {
    controls: controlCard("Settings", controls.element),
    output: panel.element,
    show({ settings }) {
      controls.show(settings);
      panel.ask(() => trialOf(model, { ...controls.read(settings), ...(isOfRows(settings) && { summarize: true }) }));
    },
  };
}

/** Rows average best for one output. Importances are of all outputs, unless one is chosen. */
function summaryOutputs(model, isOfRows) {
  const choices = outputChoices(model);
  const [named, unnamed] = [choices.filter(([names]) => names), choices.filter(([names]) => !names)];
  return isOfRows ? [...named, ...unnamed] : [...unnamed.map(() => [null, "all"]), ...named];
}

async function summarize(model, { rows: limit, ...body }, signal) {
  if (limit) {
    const query = new URLSearchParams({ version: model.version, limit });
    body.instances = (await json(`models/${model.id}/sample?${query}`, { signal })).instances;
  }
  const result = await json("explain?format=charts", { body, signal });
  const { details } = result;
  const rows =
    details.rows ??
    result.cohorts?.reduce((sum, cohort) => sum + cohort.rows, 0) ??
    new Set(result.explanations.map(({ instance }) => instance)).size;
  const about = provenance(result, ["Rows", rows ? number(rows) : null], ["Metric", details.metric]);
  const onlyRepeats = !details.selected && (result.importances.length > 0 || result.effects);
  return [
    result.warnings.map((text) => advising(model, text)),
    card(about, note(worded(details.note))),
    await figures(result.charts),
    onlyRepeats ? foldedListings("Values", result) : listings(result),
    takeaways("explain", body, result),
  ];
}

/** A warning. The groups that it may advise become a button that takes them. */
function advising(model, text) {
  const [advice, given] = ADVISED_GROUPS.exec(text) ?? [];
  if (!advice) return warnings([text]);
  const groups = JSON.parse(given);
  const grouped = Object.values(groups).flat();
  const others = Object.entries(model.schema.groups).filter(
    ([, columns]) => !columns.some((name) => grouped.includes(name)),
  );
  const onclick = () => editSettings({ groups: { ...Object.fromEntries(others), ...groups } });
  const [warning] = warnings([`${text.replace(advice, "")}.`]);
  warning.append(...Object.values(groups).map((columns) => h("span", { class: "line note" }, said(columns))));
  warning.append(h("button", { "data-acts": true, onclick }, "Group them"));
  return warning;
}
