// One row through several methods: their values side by side, and which to trust.

import { json } from "../api.js";
import { figure } from "../chart.js";
import { requestOf, scopeControl } from "../controls/settings.js";
import { card, controlCard, field, h, note, select, table } from "../dom.js";
import { Panel, emptyView } from "../panel.js";
import { warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { counted, duration, number, withError } from "../wording.js";
import { deletionChart, sideBySide } from "./compare-charts.js";

const MOST_METHODS = 8;
const NO_VALUE = "n/a";

export function compareView({ model, rowForm, rowMethods }) {
  const isTensor = model.schema.columns[0].kind === "tensor";
  const usual = [model.auto, "integrated_gradients", ...(isTensor ? ["deeplift"] : ["kernel_shap", "lime"])];
  const boxes = rowMethods
    .filter(({ name }) => name !== "auto" && model.methods[name].usable)
    .map(({ name }) => h("input", { type: "checkbox", value: name, checked: usual.includes(name) }));
  const checks = boxes.map((box) => h("label", {}, box, box.value));
  const over = select([["", "this row"], ["samples", `it and ${counted(model.samples.length, "sample")}`]]);
  const scope = scopeControl(model);
  const panel = new Panel();

  async function compare(signal) {
    const methods = boxes.filter((box) => box.checked).map((box) => box.value);
    if (!methods.length || methods.length > MOST_METHODS) {
      return emptyView("Nothing to compare", note(`Tick from 1 to ${MOST_METHODS} methods.`));
    }
    const request = { ...requestOf(model, scope), instances: [rowForm.read()] };
    const body = { ...request, methods, instances: request.instances.concat(over.value ? model.samples : []) };
    const comparison = await json("compare", { body, signal });
    const own = comparison.methods.flatMap((each) => each.warnings.map((text) => `${each.label}: ${text}`));
    return [
      warnings([...comparison.warnings, ...own]),
      isTensor ? await heatMaps(request, methods, signal) : sideBySide(comparison),
      scores(comparison),
      await figure(deletionChart(comparison, body.instances.length)),
      methods.length > 1 && agreement(comparison),
      snippets("compare", body),
    ];
  }

  const methods = h("fieldset", { class: "checks", "aria-label": "Methods" }, checks);
  return {
    controls: [controlCard("Methods", methods, field("Judge over", over), scope.element), rowForm.element],
    output: panel.element,
    refresh: () => panel.show(compare),
  };
}

function heatMaps(request, methods, signal) {
  async function heatMap(method) {
    const { charts: [spec] } = await json("explain?format=charts", { body: { ...request, method }, signal });
    return figure({ ...spec, title: { ...spec.title, text: `${method}: ${spec.title.text}` } });
  }
  return Promise.all(methods.map(heatMap));
}

function scores({ methods, random }) {
  const rows = methods.map(({ label, explanations, seconds, evaluations, deletion }) => [
    h("code", {}, label),
    explanations.every(({ exact }) => exact) ? "yes" : "no",
    duration(seconds),
    number(evaluations),
    number(deletion.area, 3),
  ]);
  rows.push(["Random order", "", "", "", withError(random.area, random.stderr, "negative")]);
  return card(
    h("h2", {}, "Cost and faithfulness"),
    table("Cost and faithfulness", ["Method", "Exact Shapley", "#Time", "#Model rows", "#Deletion area"], rows),
    note("A lower area is more faithful: masking that method's top features undoes the prediction sooner."),
  );
}

function agreement({ agreement }) {
  const rows = agreement.map(({ methods, spearman, top_overlap: overlap }) => [
    [h("code", {}, methods[0]), " and ", h("code", {}, methods[1])],
    spearman?.toFixed(2) ?? NO_VALUE,
    overlap === null ? NO_VALUE : `${Math.round(100 * overlap)}%`,
  ]);
  const headers = ["Methods", "#Rank correlation", "#Top features shared"];
  return card(h("h2", {}, "Agreement"), table("Agreement", headers, rows));
}
