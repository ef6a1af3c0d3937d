// The model as a whole, over its stored sample.

import { json, send } from "../api.js";
import { methodControl, requestOf, scopeControl } from "../controls/settings.js";
import { card, controlCard, field, note, select } from "../dom.js";
import { Panel } from "../panel.js";
import { downloads, figures, importanceTable, provenance, warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { number, said } from "../wording.js";

const SIZES = [100, 400, 1000];

export function modelView({ model, rowMethods, datasetMethods }) {
  const groups = [["Average over rows", rowMethods], ["Importance and selection", datasetMethods]];
  const method = methodControl(model, groups);
  const scope = scopeControl(model);
  const sizes = [...SIZES.filter((size) => size < model.sample_rows), model.sample_rows];
  const rows = select(sizes.map((size) => [size, size < model.sample_rows ? number(size) : `all ${number(size)}`]));
  const panel = new Panel();
  scope.suitSummary(true);

  async function requestFor(signal) {
    const ofRows = method.chosen().fills === "explanations";
    if (ofRows === rows.disabled) scope.suitSummary(ofRows);
    rows.disabled = !ofRows;
    const request = requestOf(model, method, scope);
    if (!ofRows) return request;
    if (Number(rows.value) === model.sample_rows) return { ...request, summarize: true };
    const query = new URLSearchParams({ version: model.version, limit: rows.value });
    const { instances } = await json(`models/${model.id}/sample?${query}`, { signal });
    return { ...request, summarize: true, instances };
  }

  async function summarize(signal) {
    const body = await requestFor(signal);
    const result = await json("explain?format=charts", { body, signal });
    const { details } = result;
    const about = provenance(
      result,
      ["Rows", number(details.rows ?? body.instances?.length ?? model.sample_rows)],
      ["Metric", details.metric],
      ["Selected", details.selected && (said(details.selected) || "none")],
    );
    return [
      card(about, details.note && note(details.note)),
      warnings(result.warnings),
      await figures(result.charts),
      importanceTable(result),
      snippets("explain", body),
      downloads(result, (query) => send(`explain${query}`, { body })),
    ];
  }

  return {
    controls: controlCard("Settings", method.element, field("Rows", rows), scope.element),
    output: panel.element,
    refresh: () => panel.show(summarize),
  };
}
