// What would change it: a row's cheapest change, the rule that holds it, and what acts together.

import { json, send } from "../api.js";
import { methodControl, scopeControl, trialOf } from "../controls/settings.js";
import { controlCard, h, note } from "../dom.js";
import { Panel, emptyView } from "../panel.js";
import { downloads, figures, listings, warnings } from "../result.js";
import { snippets } from "../snippets.js";

export const CHANGE_KINDS = ["counterfactuals", "rules", "interactions"];

const CAVEAT = "A plan describes the model. It promises nothing about what such a change does in the world.";

export function changeView({ model, rowForm, filling }) {
  const method = methodControl(model, [["Ask of this row", CHANGE_KINDS.flatMap((kind) => filling(kind))]], { open: true });
  const settings = [method, scopeControl(model, { predicted: true })];
  const panel = new Panel();
  const request = () => ({ ...trialOf(model, ...settings), instances: [rowForm.read()] });

  function apply({ changes }) {
    const onclick = () => {
      rowForm.use({ ...rowForm.read(), ...Object.fromEntries(changes.map(({ feature, to }) => [feature, to])) });
      location.hash = new URLSearchParams({ model: model.id, version: model.version, view: "row", row: rowForm.inAddress() });
    };
    return h("button", { onclick }, "Apply");
  }

  async function ask(signal) {
    const body = request();
    const needsGoal = body.method === "counterfactual" && model.task !== "classification" && !model.decision;
    if (needsGoal && !body.options?.target) {
      return emptyView("What should the prediction be?", note("Give the target a min or a max, under Options."));
    }
    const result = await json("explain?format=charts", { body, signal });
    const [found] = result.counterfactuals ?? [];
    return [
      warnings(result.warnings),
      listings(result, found && ((at) => apply(found.plans[at]))),
      found?.plans.length > 0 && note(CAVEAT),
      await figures(result.charts),
      snippets("explain", request),
      downloads(result, (query) => send(`explain${query}`, { body: request() })),
    ];
  }

  return {
    settings,
    controls: [controlCard("Question", settings.map(({ element }) => element)), rowForm.element],
    output: panel.element,
    refresh: () => panel.show((signal) => rowForm.marking(() => ask(signal))),
  };
}
