// A generated answer beside its sources. Choosing a sentence shows what it rests on.

import { card, fill, h, note } from "../dom.js";
import { highlightedSources, method, reasons, values, verdict } from "../explanation.js";
import { counted, number } from "../wording.js";

const KEY =
  "Orange makes the chosen text likelier, and blue less likely. " +
  "The figures are in log-probability, so +2.3 is ten times likelier.";

export const hasSources = ({ units }) => units === "log_probability";

/** The cards for one instance. `more` are facts about the request. */
export function answerAndSources(result, ...more) {
  const sentences = result.explanations;
  const whole = sentences.length > 1 ? summed(sentences) : sentences[0];
  const [sources, score, details] = [h("div"), note(), h("div", { class: "stack" })];
  const button = (each, attributes, ...children) => [
    each,
    h("button", { onclick: () => choose(each), ...attributes }, children),
  ];
  const buttons = new Map([
    ...sentences.map((each) =>
      button(
        each,
        { class: "sentence", dir: "auto" },
        each.answer,
        !each.supported && [" ", h("span", { class: "badge" }, "No source supports this")],
      ),
    ),
    ...(sentences.length > 1 ? [button(whole, {}, "Whole answer")] : []),
  ]);
  function choose(chosen) {
    for (const [each, element] of buttons) element.ariaPressed = each === chosen;
    const { prediction, base_value: base, attributions } = chosen;
    fill(score, `Its log-probability is ${number(prediction)} with the sources, and ${number(base)} with none.`);
    fill(sources, highlightedSources(attributions[0]));
    fill(details, reasons(result, chosen), method(result, chosen, ...more), values(chosen));
  }
  choose(whole);
  const hint = sentences.length > 1 && note("Choose a sentence to see what it rests on.");
  const count = counted(whole.attributions[0].value.length, "source");
  return [
    card(
      h("div", { class: "spread" }, h("h2", {}, `The answer and its ${count}`), verdict(whole)),
      h("div", { class: "beside" }, h("div", { class: "answer" }, hint, [...buttons.values()], score), sources),
      note(KEY),
    ),
    details,
  ];
}

/** The sentences' values add up to the whole answer's. Their errors may be alike, so those are added too. */
function summed(sentences) {
  const total = (read) => sentences.reduce((sum, each) => sum + read(each), 0);
  const [first] = sentences;
  const parts = first.attributions[0].parts.map((part, at) => ({
    ...part,
    attribution: total(({ attributions }) => attributions[0].parts[at].attribution),
    stderr: total(({ attributions }) => attributions[0].parts[at].stderr),
  }));
  return {
    prediction: total((each) => each.prediction),
    base_value: total((each) => each.base_value),
    residual: total((each) => each.residual),
    exact: first.exact,
    diagnostics: { evaluations: first.diagnostics.evaluations ?? null },
    attributions: [{ ...first.attributions[0], attribution: total((each) => each.attributions[0].attribution), parts }],
  };
}
