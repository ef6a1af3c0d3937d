// One row through several methods: their values side by side, and which to trust.

import { json } from "../api.js";
import { figure } from "../chart.js";
import { checksInput } from "../controls/inputs.js";
import { fits, misfit, optionsOf, startingOptions } from "../controls/method.js";
import { rowForm } from "../controls/row.js";
import { choiceControl, requestOf, scopeControl, together } from "../controls/settings.js";
import { card, controlCard, h, note, table } from "../dom.js";
import { highlights } from "../explanation.js";
import { emptyView, Panel } from "../panel.js";
import { warnings } from "../result.js";
import { instanceOf } from "../rows.js";
import { snippets } from "../snippets.js";
import { editSettings } from "../state.js";
import { counted, duration, number, withError } from "../wording.js";
import { deletionChart, sideBySide } from "./compare-charts.js";

const MOST_METHODS = 8;
const NO_VALUE = "n/a";
const SEVERAL_REFERENCES =
  "These methods can't all be given the same reference: some take a single one, and others many rows or masked parts. " +
  "Every curve masks as the Shapley methods do, which favours those.";
const AGREEMENT =
  "The rank correlation is 1 where two methods put the features in the same order of size, and 0 where their orders are unrelated. " +
  "The share is of each one's four largest.";

const isImage = (model) => ["tensor", "image"].includes(model.schema.columns[0].kind);

export function compareView({ model, filling }) {
  const usual = [model.auto, "integrated_gradients", ...(isImage(model) ? ["deeplift"] : ["kernel_shap", "lime"])];
  if (model.task === "generation") usual.push("leave_one_out");
  const offered = filling("explanations").filter(({ name }) => name !== "auto" && fits(model, name));
  const checks = checksInput(
    "Methods",
    offered.map(({ name }) => [name, name]),
    (methods) => editSettings({ methods }),
  );
  const over = choiceControl("Judge over", "samples", [
    [null, "this row"],
    [true, `it and ${counted(model.samples.length, "sample")}`],
  ]);
  const [form, controls] = [rowForm(model), together(over, scopeControl(model))];
  const panel = new Panel((asked, signal) => compare(model, asked, signal), form.mark);

  /** A method that takes one reference gets the background's mean, which is nearest to what the others have. */
  function choiceOf(name) {
    const reference = optionsOf(
      model,
      offered.find((each) => each.name === name),
    ).properties?.reference;
    const takesMean = (reference?.anyOf ?? [reference]).some((kind) => kind?.enum?.includes("mean"));
    const options = takesMean ? { reference: "mean" } : startingOptions(model, name);
    return options ? { method: name, options } : name;
  }

  function request({ settings, row }) {
    const { samples, ...fields } = controls.read(settings);
    const ticked = checks.read(settings.methods ?? usual);
    const whyNot = (name) => misfit(model, name, fields.units);
    const instances = [instanceOf(model, row), ...(samples ? model.samples : [])];
    return {
      body: requestOf(model, { ...fields, methods: ticked.filter((name) => !whyNot(name)).map(choiceOf), instances }),
      leftOut: ticked.filter(whyNot).map((name) => `\`${name}\` is left out: ${whyNot(name)}.`),
    };
  }

  return {
    controls: [controlCard("Methods", checks.element, controls.element), form.element],
    output: panel.element,
    drop: form.take,
    show(state) {
      form.show(state);
      checks.show(state.settings.methods ?? usual);
      controls.show(state.settings);
      panel.ask(() => request(state));
    },
  };
}

async function compare(model, { body, leftOut }, signal) {
  if (!body.methods.length || body.methods.length > MOST_METHODS) {
    return [warnings(leftOut), emptyView("Nothing to compare", note(`Tick from 1 to ${MOST_METHODS} methods.`))];
  }
  const comparison = await json("compare", { body, signal });
  for (const each of comparison.methods) each.label = each.method; // the table says what each is compared with
  for (const each of comparison.agreement) each.methods = each.methods.map((label) => label.split(" ")[0]);
  const own = Map.groupBy(
    comparison.methods.flatMap(({ label, warnings }) => warnings.map((text) => ({ label, text }))),
    ({ text }) => text,
  );
  const texts = comparison.methods.flatMap(({ label, explanations }) => highlights(explanations[0], label));
  const isText = texts.length > 0 && (model.schema.columns.length === 1 || model.task === "generation");
  return [
    warnings([...leftOut, ...comparison.warnings]),
    warnings([...own].map(([text, some]) => `${some.map(({ label }) => `\`${label}\``).join(", ")}: ${text}`)),
    texts,
    isImage(model) ? await heatMaps(body, signal) : !isText && sideBySide(comparison),
    await figure(deletionChart(comparison, body.instances.length)),
    scores(comparison, body.instances.length),
    body.methods.length > 1 && agreement(comparison),
    snippets("compare", body, { result: comparison }),
  ];
}

function heatMaps({ methods, instances, ...request }, signal) {
  async function heatMap(choice) {
    const asked = choice.method ? choice : { method: choice };
    const body = { ...request, ...asked, instances: instances.slice(0, 1), record: false };
    const [spec] = (await json("explain?format=charts", { body, signal })).charts;
    return figure({ ...spec, title: { ...spec.title, text: `${asked.method}: ${spec.title.text}` } });
  }
  return Promise.all(methods.map(heatMap));
}

function scores({ methods, random }, count) {
  const rows = methods.map(
    ({ label, explanations, seconds, evaluations, one_off_evaluations: once, background, deletion }) => [
      h("code", {}, label),
      number(deletion.area, 3),
      background.reference ?? counted(background.rows, "background row"),
      duration(seconds / count),
      number(evaluations / count),
      number(once),
      explanations.every(({ exact }) => exact) ? "yes" : "no",
    ],
  );
  rows.push(["Random order", withError(random.area, random.stderr, "negative"), "", "", "", "", ""]);
  return card(
    h("h2", {}, "Cost and faithfulness"),
    table(
      "Cost and faithfulness",
      ["Method", "#Deletion area", "Against", "#Time a row", "#Model rows a row", "#Model rows, once", "Exact Shapley"],
      rows,
    ),
    note(
      "A lower area is more faithful: masking that method's top features undoes the prediction sooner. A method that doesn't beat the random order tells you nothing.",
    ),
    note("Model rows are the predictions that a method needs for each row, and once for all later rows."),
    new Set(methods.map(({ background }) => background.reference)).size > 1 && note(SEVERAL_REFERENCES),
  );
}

function agreement({ agreement }) {
  const rows = agreement.map(({ methods, spearman, top_overlap: overlap }) => [
    [h("code", {}, methods[0]), " and ", h("code", {}, methods[1])],
    spearman?.toFixed(2) ?? NO_VALUE,
    overlap === null ? NO_VALUE : `${Math.round(100 * overlap)}%`,
  ]);
  const headers = ["Methods", "#Rank correlation", "#Top features shared"];
  return card(h("h2", {}, "Agreement"), table("Agreement", headers, rows), note(AGREEMENT));
}
