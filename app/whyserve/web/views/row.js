// Why: one row, explained again at each edit.

import { json, send } from "../api.js";
import { explanationSettings, trialOf } from "../controls/settings.js";
import { controlCard } from "../dom.js";
import { headline, highlights, method, reasons, slopes, values } from "../explanation.js";
import { Panel } from "../panel.js";
import { downloads, figures, warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { duration } from "../wording.js";

export function rowView(context) {
  const { model, rowForm } = context;
  const settings = explanationSettings(context);
  const panel = new Panel();
  const request = () => ({ ...trialOf(model, ...settings), instances: [rowForm.read()] });
  async function explain(signal) {
    const body = request();
    const started = performance.now();
    const result = await json("explain?format=charts", { body, signal });
    const took = duration((performance.now() - started) / 1000);
    const [charts, predicted] = await Promise.all([figures(result.charts), predictedClass(model, body, result, signal)]);
    const shown = result.explanations.slice(0, charts.length).map((each, at) => [
      headline(result, each, predicted),
      highlights(each),
      charts[at],
      slopes(result),
      reasons(result, each),
      method(result, each, ["Answered in", took + (each.cached ? ", from the cache" : "")]),
      values(each),
    ]);
    return [
      warnings(result.warnings),
      shown,
      snippets("explain", request),
      downloads(result, (query) => send(`explain${query}`, { body: request() })),
    ];
  }
  return {
    settings,
    controls: [rowForm.element, controlCard("Settings", settings.map(({ element }) => element))],
    output: panel.element,
    refresh: () => panel.show((signal) => rowForm.marking(() => explain(signal))),
    drop: (file) => rowForm.takeImage(file),
  };
}

async function predictedClass(model, body, { units, explanations: [{ output, prediction }] }, signal) {
  if (model.task !== "classification") return null;
  const isBinary = model.outputs.length === 2;
  if (!isBinary && !body.outputs) return output;
  if (isBinary && units !== "uncalibrated") {
    return prediction > (units === "probability" ? 0.5 : 0) ? output : model.outputs.find((name) => name !== output);
  }
  const plain = { ...trialOf(model), instances: body.instances, top_k: 1 };
  return predictedClass(model, plain, await json("explain", { body: plain, signal }));
}
