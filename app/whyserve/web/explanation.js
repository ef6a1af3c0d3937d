// One explanation in words: its answer, its reasons, its highlighted text and its values.

import { card, facts, h, note, worded } from "./dom.js";
import { provenance, valuesTable } from "./result.js";
import { briefly, interval, number, said, titled, unitsName, withError, withoutRounding } from "./wording.js";

const SLOPES =
  "Each value is a slope: how far the output moves when the feature rises by the step in its label. " +
  "Slopes don't add up to the prediction.";

const BASE_AND_RESIDUAL =
  "The base value is the mean prediction for what the row is compared with. " +
  "The attributions lead from it to this row's prediction, and the residual is what they leave unexplained.";

/** `predicted` is the model's own class, which need not be the output that is explained. */
export function headline(result, explanation, predicted) {
  const { output, prediction, decision, diagnostics } = explanation;
  const answer = facts(
    [
      ["Decision", decision],
      ["Predicted class", predicted],
      ["Prediction", predicted || decision ? null : number(prediction)],
    ],
    "headline",
  );
  const outside = diagnostics.outside ?? [];
  return card(
    h("div", { class: "spread", role: "status" }, answer, verdict(explanation)),
    note(
      "Explained: ",
      h("b", {}, output),
      `, which scores ${number(prediction)} in ${unitsName(result.units)}.`,
      rule(result, explanation, predicted),
    ),
    outside.length > 0 && h("p", { class: "warning" }, `Outside what registration saw: ${said(outside)}.`),
  );
}

function rule({ decision: rule }, { output, decision, decision_score: score }, predicted) {
  if (!rule) return null;
  const differs = predicted && (decision === rule.above) !== (predicted === rule.output);
  const why = differs ? " The predicted class is only the likeliest one, and ignores that threshold." : "";
  return ` The decision is “${rule.above}” from ${number(rule.thresholds?.[output] ?? rule.threshold)} up, in ${unitsName(rule.units)} for ${rule.output ?? output}; this row has ${number(score)}.${why}`;
}

export function verdict({ exact, base_value: base, attributions }) {
  if (exact) return h("span", { class: "badge exact" }, "Exact Shapley values");
  const sampled = attributions
    .flatMap((entry) => entry.parts ?? entry)
    .some((entry) => interval(entry.attribution, entry.stderr));
  const text =
    base === null ? "Not contributions" : sampled ? "Sampled, with 95% intervals" : "Not exact Shapley values";
  return h("span", { class: "badge" }, text);
}

export function method(result, explanation, ...more) {
  const { base_value: base, residual, diagnostics } = withoutRounding(explanation);
  const diagnostic = ([name, value]) => [titled(name), typeof value === "number" ? number(value, 3) : said(value)];
  return card(
    provenance(
      result,
      ["Base value", base === null ? null : number(base)],
      ["Residual", residual === null ? null : number(residual, 2)],
      ...Object.entries(diagnostics)
        .filter(([name, value]) => value !== null && name !== "outside")
        .map(diagnostic),
      ...more,
    ),
    note(worded(result.details.note)),
    base !== null && note(BASE_AND_RESIDUAL),
  );
}

export const slopes = ({ options }) => options.neighborhood === "gaussian" && card(note(SLOPES));

export function reasons({ request, decision: rule }, { reasons, output, decision }) {
  if (!reasons) return null;
  const item = ({ feature, code, text, uncertain }) =>
    h(
      "li",
      {},
      code !== feature && [h("code", {}, code), " "],
      text,
      " ",
      uncertain && h("span", { class: "badge" }, "order uncertain"),
    );
  const { direction } = request.reasons;
  const followsDecision =
    !direction && ((rule.output ?? output) === output || reasons.every(({ attribution }) => attribution < 0));
  const title = followsDecision
    ? `Reasons for the decision “${decision}”`
    : `Reasons: what ${direction === "decrease" ? "lowered" : "raised"} “${output}”`;
  return card(
    h("h2", {}, title),
    reasons.length ? h("ol", {}, reasons.map(item)) : note("No feature pushed that way."),
  );
}

export function highlights({ attributions }, title) {
  const texts = attributions.filter((entry) => entry.parts && !entry.picture);
  const key = note("Orange words raise the output, and blue ones lower it.");
  const draw = (entry) => (Array.isArray(entry.value) ? highlightedSources(entry) : highlighted(entry));
  return texts.map((entry, at) => card(h("h2", {}, title ?? entry.feature), draw(entry), at === 0 && key));
}

const largestOf = (parts) => Math.max(0, ...parts.map(({ attribution }) => Math.abs(attribution)));

/** Each source with its total. The colours are full only from 1 up, so that no noise looks like a cause. */
export function highlightedSources({ value: sources, parts }) {
  const largest = Math.max(largestOf(parts), 1);
  return sources.map((value, at) => {
    const own = parts.filter(({ source }) => source === at);
    const total = (name) => own.reduce((sum, part) => sum + part[name], 0);
    const figure = h("b", {}, withError(total("attribution"), total("stderr")));
    return h(
      "div",
      { class: "source" },
      h("div", { class: "spread note" }, h("span", {}, `Source ${at}`), figure),
      highlighted({ value, parts: own }, largest),
    );
  });
}

function highlighted({ value, parts }, largest = largestOf(parts) || 1) {
  const letters = [...(value ?? "")]; // offsets count code points
  const runs = parts.map(({ text, start, attribution, stderr }, at) => {
    const style = `--strength: ${(55 * Math.abs(attribution)) / largest}%`;
    const word = h(
      "mark",
      { class: attribution > 0 ? "raises" : "lowers", style, title: withError(attribution, stderr) },
      text,
    );
    return [letters.slice(parts[at - 1]?.end ?? 0, start).join(""), word];
  });
  return h("p", { class: "text", dir: "auto" }, runs, letters.slice(parts.at(-1)?.end ?? 0).join(""));
}

const shownValue = ({ elements, picture, value }) => (elements ? "tensor" : picture ? "image" : briefly(value));

export function values(explanation) {
  const { attributions, base_value: base } = withoutRounding(explanation);
  const part =
    ({ feature }) =>
    (each) => ({
      ...each,
      feature: "source" in each ? `source ${each.source}` : feature,
      value: each.text ?? `region ${each.segment}`,
    });
  const entries = attributions.flatMap((entry) => entry.parts?.map(part(entry)) ?? entry);
  entries.sort((a, b) => Math.abs(b.attribution) - Math.abs(a.attribution));
  const cells = (entry) => [entry.feature, shownValue(entry), withError(entry.attribution, entry.stderr)];
  return valuesTable(["Feature", "Value", base === null ? "#Weight" : "#Attribution"], entries.map(cells));
}
