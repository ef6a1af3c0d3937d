// Overall: the model over its stored sample.

import { json, send } from "../api.js";
import { choiceControl, methodControl, scopeControl, trialOf } from "../controls/settings.js";
import { card, controlCard, note, worded } from "../dom.js";
import { Panel } from "../panel.js";
import { downloads, figures, importanceTable, listings, provenance, warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { number, said } from "../wording.js";

const SIZES = [100, 400, 1000];
const MOST_COHORTS = 20;

export function modelView({ model, filling }) {
  const method = methodControl(model, [
    ["What matters, on average", filling("explanations")],
    ["What it can't do without", filling("importances").filter(({ name }) => name !== "drift")],
    ["How it responds", filling("effects")],
    ["How well it does, and for whom", [...filling("performance"), ...filling("disparities")]],
  ]);
  const scope = scopeControl(model);
  const sizes = [...SIZES.filter((size) => size < model.sample_rows), model.sample_rows];
  const rows = choiceControl("Rows", "rows", sizes, (size) => (size < model.sample_rows ? number(size) : `all ${number(size)}`));
  const few = model.schema.columns.filter(({ kind, categories }) => kind === "boolean" || categories?.length <= MOST_COHORTS);
  const cohorts = choiceControl("For each", "group_by", [null, ...few.map(({ name }) => name)], (name) => name ?? "all rows together");
  const panel = new Panel();
  let sample = [];
  let wasOfRows = true;
  scope.suitSummary(true);

  function request() {
    const ofRows = method.chosen().fills === "explanations";
    if (ofRows !== wasOfRows) scope.suitSummary((wasOfRows = ofRows));
    rows.element.hidden = !ofRows;
    cohorts.element.hidden = !ofRows || !few.length;
    if (!ofRows) return trialOf(model, method, scope);
    const some = rows.chosen() < model.sample_rows && { instances: sample.slice(0, rows.chosen()) };
    return { ...trialOf(model, method, scope, cohorts), summarize: true, ...some };
  }

  async function summarize(signal) {
    if (sample.length < rows.chosen() && rows.chosen() < model.sample_rows) {
      const query = new URLSearchParams({ version: model.version, limit: sizes.at(-2) });
      sample = (await json(`models/${model.id}/sample?${query}`, { signal })).instances;
    }
    const body = request();
    const result = await json("explain?format=charts", { body, signal });
    const { details } = result;
    const about = provenance(
      result,
      ["Rows", number(details.rows ?? body.instances?.length ?? model.sample_rows)],
      ["Metric", details.metric],
      ["Selected", details.selected && (said(details.selected) || "none")],
    );
    return [
      warnings(result.warnings),
      card(about, note(worded(details.note))),
      await figures(result.charts),
      result.cohorts || !result.importances.length ? listings(result) : importanceTable(result),
      snippets("explain", request),
      downloads(result, (query) => send(`explain${query}`, { body: request() })),
    ];
  }

  return {
    settings: [method, scope, rows, cohorts],
    controls: controlCard("Settings", method.element, rows.element, cohorts.element, scope.element),
    output: panel.element,
    refresh: () => panel.show(summarize),
  };
}
