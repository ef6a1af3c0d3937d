// One row, explained again at each edit.

import { json, send } from "../api.js";
import { explanationSettings, requestOf } from "../controls/settings.js";
import { card, controlCard, facts, h, note } from "../dom.js";
import { Panel } from "../panel.js";
import { downloads, figures, provenance, valueOf, valuesTable, warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { duration, number, said, titled, withError } from "../wording.js";

export function rowView(context) {
  const { model, rowForm } = context;
  const settings = explanationSettings(context);
  const panel = new Panel();
  async function explain(signal) {
    const body = { ...requestOf(model, ...settings), instances: [rowForm.read()] };
    const started = performance.now();
    const result = await json("explain?format=charts", { body, signal });
    const seconds = (performance.now() - started) / 1000;
    const charts = await figures(result.charts);
    const shown = result.explanations.slice(0, charts.length);
    return [
      warnings(result.warnings),
      shown.map((each, at) => [headline(result, each, seconds), charts[at], reasons(each), values(each)]),
      snippets("explain", body),
      downloads(result, (query) => send(`explain${query}`, { body })),
    ];
  }
  return {
    controls: [rowForm.element, controlCard("Settings", settings.map(({ element }) => element))],
    output: panel.element,
    refresh: () => panel.show(explain),
  };
}

function headline(result, explanation, seconds) {
  const { output, prediction, base_value: base, residual, diagnostics, cached } = explanation;
  const figure = (value) => (value === null ? null : number(value));
  const diagnostic = ([name, value]) => [titled(name), typeof value === "number" ? number(value, 3) : said(value)];
  const main = facts([["Output", output], ["Prediction", figure(prediction)], ["Base value", figure(base)]], "headline");
  return card(
    h("div", { class: "spread", role: "status" }, main, verdict(explanation)),
    provenance(
      result,
      ["Residual", residual === null ? null : number(residual, 2)],
      ...Object.entries(diagnostics).filter(([, value]) => value !== null).map(diagnostic),
      ["Answered in", duration(seconds) + (cached ? ", from the cache" : "")],
    ),
    result.details.note && note(result.details.note),
  );
}

function verdict({ exact, base_value: base, attributions }) {
  if (exact) return h("span", { class: "badge exact" }, "Exact Shapley values");
  const sampled = attributions.some(({ stderr }) => stderr);
  const text = base === null ? "Not contributions" : sampled ? "Sampled, with 95% intervals" : "Not exact Shapley values";
  return h("span", { class: "badge" }, text);
}

function reasons({ reasons }) {
  if (!reasons) return null;
  const item = ({ feature, code, text, uncertain }) =>
    h("li", {}, code !== feature && [h("code", {}, code), " "], text, " ", uncertain && h("span", { class: "badge" }, "order uncertain"));
  const none = note("No feature pushed the output that way.");
  return card(h("h2", {}, "Reasons"), reasons.length ? h("ol", {}, reasons.map(item)) : none);
}

function values({ attributions, base_value: base }) {
  return valuesTable(["Feature", "Value", base === null ? "#Weight" : "#Attribution"], attributions, (entry) => [
    entry.feature,
    valueOf(entry),
    withError(entry.attribution, entry.stderr),
  ]);
}
