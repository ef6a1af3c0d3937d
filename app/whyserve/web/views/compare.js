// One row through several methods: their values side by side, and which to trust.

import { json } from "../api.js";
import { figure } from "../chart.js";
import { choiceControl, misfit, requestOf, scopeControl } from "../controls/settings.js";
import { card, controlCard, h, note, table } from "../dom.js";
import { highlights } from "../explanation.js";
import { Panel, emptyView } from "../panel.js";
import { warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { counted, duration, number, withError } from "../wording.js";
import { deletionChart, sideBySide } from "./compare-charts.js";

const MOST_METHODS = 8;
const NO_VALUE = "n/a";

export function compareView({ model, rowForm, filling }) {
  const isImage = ["tensor", "image"].includes(model.schema.columns[0].kind);
  const usual = [model.auto, "integrated_gradients", ...(isImage ? ["deeplift"] : ["kernel_shap", "lime"])];
  const boxes = filling("explanations")
    .filter(({ name }) => name !== "auto" && model.units.some((units) => !misfit(model, name, units)))
    .map(({ name }) => h("input", { type: "checkbox", value: name, checked: usual.includes(name) }));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  const methods = {
    read: () => ({ methods: ticked() }),
    write: ({ methods }) => Array.isArray(methods) && boxes.forEach((box) => (box.checked = methods.includes(box.value))),
  };
  const over = choiceControl("Judge over", "samples", [null, true], (more) => (more ? `it and ${counted(model.samples.length, "sample")}` : "this row"));
  const scope = scopeControl(model);
  const panel = new Panel();
  const whyNot = (name) => misfit(model, name, scope.read().units);
  const request = () => ({
    ...requestOf(model, scope),
    methods: ticked().filter((name) => !whyNot(name)),
    instances: [rowForm.read(), ...(over.chosen() ? model.samples : [])],
  });

  async function compare(signal) {
    const body = request();
    const leftOut = warnings(ticked().filter(whyNot).map((name) => `\`${name}\` is left out: ${whyNot(name)}.`));
    if (!body.methods.length || body.methods.length > MOST_METHODS) {
      return [leftOut, emptyView("Nothing to compare", note(`Tick from 1 to ${MOST_METHODS} methods.`))];
    }
    const comparison = await json("compare", { body, signal });
    const own = comparison.methods.flatMap((each) => each.warnings.map((text) => `${each.label}: ${text}`));
    const texts = comparison.methods.flatMap(({ label, explanations }) => highlights(explanations[0], label));
    const isText = texts.length > 0 && model.schema.columns.length === 1;
    return [
      leftOut,
      warnings([...comparison.warnings, ...own]),
      texts,
      isImage ? await heatMaps(body, signal) : !isText && sideBySide(comparison),
      scores(comparison, body.instances.length),
      await figure(deletionChart(comparison, body.instances.length)),
      body.methods.length > 1 && agreement(comparison),
      snippets("compare", request),
    ];
  }

  const checks = h("fieldset", { class: "checks", "aria-label": "Methods" }, boxes.map((box) => h("label", {}, box, box.value)));
  return {
    settings: [methods, over, scope],
    controls: [controlCard("Methods", checks, over.element, scope.element), rowForm.element],
    output: panel.element,
    refresh: () => panel.show((signal) => rowForm.marking(() => compare(signal))),
    drop: (file) => rowForm.takeImage(file),
  };
}

function heatMaps({ methods, instances, ...request }, signal) {
  async function heatMap(method) {
    const { charts: [spec] } = await json("explain?format=charts", { body: { ...request, method, instances: instances.slice(0, 1), record: false }, signal });
    return figure({ ...spec, title: { ...spec.title, text: `${method}: ${spec.title.text}` } });
  }
  return Promise.all(methods.map(heatMap));
}

function scores({ methods, random }, count) {
  const rows = methods.map(({ label, explanations, seconds, evaluations, one_off_evaluations: once, background, deletion }) => [
    h("code", {}, label),
    explanations.every(({ exact }) => exact) ? "yes" : "no",
    background.reference ?? counted(background.rows, "background row"),
    duration(seconds / count),
    number(evaluations / count),
    number(once),
    number(deletion.area, 3),
  ]);
  rows.push(["Random order", "", "", "", "", "", withError(random.area, random.stderr, "negative")]);
  return card(
    h("h2", {}, "Cost and faithfulness"),
    table("Cost and faithfulness", ["Method", "Exact Shapley", "Against", "#Time a row", "#Model rows a row", "#Model rows, once", "#Deletion area"], rows),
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
