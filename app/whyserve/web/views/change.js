// What would change it: a row's cheapest change, the rule that holds it, and what acts together.

import { json } from "../api.js";
import { methodControl } from "../controls/method.js";
import { rowForm } from "../controls/row.js";
import { outputChoices, scopeControl, together, trialOf } from "../controls/settings.js";
import { controlCard, h, note } from "../dom.js";
import { emptyView, Panel } from "../panel.js";
import { figures, listing, takeaways, warnings } from "../result.js";
import { instanceOf, openRow } from "../rows.js";

export const CHANGE_KINDS = ["counterfactuals", "rules", "interactions"];

export function changeView({ model, filling }) {
  const method = methodControl(model, [["Ask of this row", CHANGE_KINDS.flatMap((kind) => filling(kind))]], {
    open: true,
  });
  // Each label has its own decision, so a plan or a rule is for one of them.
  const isByLabel = model.decision && !model.decision.output;
  const outputs = outputChoices(model).filter(([names]) => names || !isByLabel);
  const [form, settings] = [rowForm(model), together(method, scopeControl(model, { method, outputs }))];
  const panel = new Panel((body, signal) => ask(model, body, signal), form.mark);
  return {
    controls: [controlCard("Question", settings.element), form.element],
    output: panel.element,
    show(state) {
      form.show(state);
      settings.show(state.settings);
      panel.ask(() => trialOf(model, { ...settings.read(state.settings), instances: [instanceOf(model, state.row)] }));
    },
  };
}

async function ask(model, body, signal) {
  const needsGoal = body.method === "counterfactual" && model.task !== "classification" && !model.decision;
  const { min, max, class: name } = body.options?.target ?? {};
  if (needsGoal && (min ?? max ?? name) === undefined) {
    return emptyView("What should the prediction be?", note("Under Question, give “target min” or “target max”."));
  }
  const result = await json("explain?format=charts", { body, signal });
  function table(each, at) {
    const plans = result.counterfactuals?.[at].plans;
    const dress = (cells, place) => [...cells, applyButton(model, body.instances[0], plans[place])];
    const title = plans ? "Plans" : result.rules ? "The rule" : `Effects on “${result.interactions[at].output}”`;
    return listing({ ...each, title }, plans ? { dress, more: [""] } : {});
  }
  return [
    warnings(result.warnings),
    await figures(result.charts),
    result.listings.map(table),
    takeaways("explain", body, result),
  ];
}

/** A plan is applied to the row that it was made for, whatever the form holds by then. */
function applyButton(model, row, { changes }) {
  const side = (end) => Object.fromEntries(changes.map((change) => [change.feature, change[end]]));
  const onclick = () => openRow(model, { ...row, ...side("to") }, { was: side("from") });
  return h("button", { "data-acts": true, onclick }, "Apply");
}
