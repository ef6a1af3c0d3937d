// Why: one row, explained again at each edit.

import { json } from "../api.js";
import { rowForm } from "../controls/row.js";
import { explanationSettings, trialOf } from "../controls/settings.js";
import { card, controlCard, h, note, replace } from "../dom.js";
import { headline, highlights, method, reasons, slopes, values } from "../explanation.js";
import { Panel } from "../panel.js";
import { figures, takeaways, warnings } from "../result.js";
import { instanceOf, rowOf } from "../rows.js";
import { go, isObject, same } from "../state.js";
import { duration, said } from "../wording.js";
import { againstControl, bothRows, hasAgainst } from "./against.js";
import { answerAndSources, hasSources } from "./sources.js";

export function rowView(context) {
  const { model } = context;
  const generates = model.task === "generation";
  const fixed = generates ? { per: "sentence" } : {};
  const [form, settings, applied] = [rowForm(model), explanationSettings(context, fixed), h("div")];
  const against = againstControl(model);
  function mark(faults) {
    form.mark(faults);
    against.mark(faults);
  }
  const panel = new Panel((body, signal) => explain(model, body, signal), mark);
  return {
    controls: [form.element, !generates && against.element, controlCard("Settings", settings.element)],
    output: h("div", { class: "stack" }, applied, panel.element),
    drop: form.take,
    show(state) {
      const chosen = { ...state.settings, hasAgainst: !generates && hasAgainst(state) };
      form.show(state);
      against.show(state);
      settings.show(chosen);
      replace(applied, changes(rowOf(model, state.row), state.was));
      panel.ask(() =>
        trialOf(model, {
          ...settings.read(chosen),
          instances: [instanceOf(model, state.row)],
          ...(chosen.hasAgainst && { against: [instanceOf(model, state.against, "against")] }),
        }),
      );
    },
  };
}

async function explain(model, body, signal) {
  const started = performance.now();
  const result = await json("explain?format=charts", { body, signal });
  const took = duration((performance.now() - started) / 1000);
  const timing = ["Answered in", took + (result.explanations[0].cached ? ", from the cache" : "")];
  const shown = hasSources(result)
    ? answerAndSources(result, timing)
    : await cards(model, body, result, timing, signal);
  return [warnings(result.warnings), shown, takeaways("explain", body, result)];
}

async function cards(model, body, result, timing, signal) {
  const [charts, predicted] = await Promise.all([figures(result.charts), predictedClass(model, body, result, signal)]);
  const ofAllOutputs = result.charts[0]?.usermeta.kind === "outputs" && charts.shift();
  const shown = result.explanations
    .slice(0, charts.length)
    .map((each, at) => [
      headline(result, each, predicted),
      bothRows(result, each),
      highlights(each),
      charts[at],
      slopes(result),
      reasons(result, each),
      method(result, each, timing),
      values(each),
    ]);
  return [ofAllOutputs, shown];
}

/** What a plan changed, as far as the row still differs. */
function changes(row, was) {
  const moved = isObject(row) && isObject(was) ? Object.keys(was).filter((name) => !same(was[name], row[name])) : [];
  if (!moved.length) return null;
  const before = { ...row, ...was };
  const buttons = [
    h("button", { onclick: () => go({ against: before }) }, "Explain the change"),
    h("button", { onclick: () => go({ row: before, was: null, against: null }) }, "Undo"),
  ];
  const line = (name) => h("span", { class: "chip changed" }, `${name}: ${said(was[name])} → ${said(row[name])}`);
  return card(
    h(
      "div",
      { class: "spread" },
      h("div", {}, note("Changed from the row that the plan was made for"), moved.map(line)),
      h("div", { class: "buttons" }, buttons),
    ),
  );
}

async function predictedClass(model, body, { units, explanations: [{ output, prediction }] }, signal) {
  if (model.task !== "classification") return null;
  const isBinary = model.outputs.length === 2;
  if (!isBinary && !body.outputs) return output;
  if (isBinary && units !== "uncalibrated") {
    return prediction > (units === "probability" ? 0.5 : 0) ? output : model.outputs.find((name) => name !== output);
  }
  // With no outputs, a request explains the likeliest class only if it has no other to go by.
  const outputs = model.decision || isBinary ? model.outputs : undefined;
  const { explanations } = await json("explain", {
    body: trialOf(model, { instances: body.instances, outputs, top_k: 1 }),
    signal,
  });
  return explanations.reduce((best, each) => (each.prediction > best.prediction ? each : best)).output;
}
