// The two charts of a comparison.

import { card, h, note, table } from "../dom.js";
import { briefly, counted, interval, number, unitsName, withError, withoutRounding } from "../wording.js";

const FEATURES_SHOWN = 15;
// Okabe-Ito colours. Dashes tell apart the lines of methods that agree.
const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1b2430", "#8c6d31"];
const DASHES = [
  [1, 0],
  [8, 5],
  [2, 4],
  [12, 4, 2, 4],
];
const RANDOM = { label: "random order", color: "#9aa3ad", dash: [4, 4] };

/** A table of bars for the first explanation, in the order of the first method. */
export function sideBySide({ methods, units }) {
  const explanations = methods.map((method) => withoutRounding(method.explanations[0]));
  const reach = (some) =>
    some
      .flatMap(({ attributions }) => attributions)
      .reduce(
        (most, entry) => Math.max(most, Math.abs(entry.attribution) + interval(entry.attribution, entry.stderr)),
        0,
      );
  const adds = (explanation) => explanation.base_value !== null;
  const shared = reach(explanations.filter(adds));
  const columns = explanations.map((explanation) => ({
    entries: new Map(explanation.attributions.map((entry) => [entry.feature, entry])),
    reach: (adds(explanation) ? shared : reach([explanation])) || 1,
  }));
  const [{ attributions, output, prediction }] = explanations;
  const rows = attributions
    .slice(0, FEATURES_SHOWN)
    .map(({ feature, value }) => [
      [feature, note(briefly(value))],
      ...columns.map(({ entries, reach }) => bar(entries.get(feature), reach)),
    ]);
  const headers = methods.map(({ label }, at) => label + (adds(explanations[at]) ? "" : " (its own scale)"));
  const cut = attributions.length > rows.length;
  const element = card(
    h("h2", {}, `Attributions for “${output}”, side by side`),
    note(
      `The prediction is ${number(prediction)} (${unitsName(units)}). Whiskers are 95% intervals.`,
      cut && ` The largest ${rows.length} of ${counted(attributions.length, "feature")}, by ${methods[0].label}.`,
    ),
    table("Attributions side by side", ["Feature", ...headers], rows),
  );
  element.classList.add("side-by-side");
  return element;
}

function bar(entry, reach) {
  if (!entry) return null;
  const { attribution: value, stderr } = entry;
  const error = interval(value, stderr);
  const span = (kind, from, to) =>
    h("i", { class: kind, style: `left: ${50 + (50 * from) / reach}%; width: ${(50 * (to - from)) / reach}%` });
  const marks = [
    span(value > 0 ? "raises" : "lowers", Math.min(value, 0), Math.max(value, 0)),
    error ? span("whisker", value - error, value + error) : null,
  ];
  return [h("div", { class: "track" }, marks), withError(value, stderr)];
}

export function deletionChart({ methods, random, masked, masked_unit: unit, units }, rows) {
  const lines = methods.map(({ label, deletion }, at) => {
    return { label, ...deletion, color: COLORS[at], dash: DASHES[at % DASHES.length] };
  });
  lines.push({ ...RANDOM, ...random });
  const values = lines.flatMap(({ label, curve }) =>
    curve.map((left, at) => ({
      label,
      left,
      masked: masked[at],
      tip: `${label}, ${masked[at]} masked: ${number(left, 3)}`,
    })),
  );
  const by = (part) => ({
    field: "label",
    title: null,
    scale: { domain: lines.map(({ label }) => label), range: lines.map((line) => line[part]) },
  });
  const muted = {
    labelColor: "#56616e",
    labelFontSize: 12,
    titleColor: "#56616e",
    titleFontSize: 12,
    titleFontWeight: "normal",
  };
  return {
    usermeta: { kind: "deletion" },
    title: {
      text: "Deletion curves",
      subtitle: [
        `Each method's top features are masked first. The faster a curve falls, the better. Over ${counted(rows, "row")}.`,
      ],
    },
    config: {
      view: { stroke: null },
      axis: { ...muted, domain: false, ticks: false, labelPadding: 6, gridColor: "#e9ecf0", tickCount: 6 },
      legend: { ...muted, orient: "bottom", columns: 2, symbolSize: 600, symbolType: "stroke" },
    },
    height: 240,
    data: { values },
    encoding: {
      x: {
        field: "masked",
        type: "quantitative",
        title: unit === "percent" ? "Percent masked" : "Features masked",
        axis: { tickMinStep: 1, format: "d" },
        scale: { nice: false },
      },
      y: { field: "left", type: "quantitative", title: `Distance to the base value (${unitsName(units)})` },
    },
    layer: [
      {
        mark: { type: "line", strokeWidth: 2.5, aria: false },
        encoding: { color: by("color"), strokeDash: by("dash") },
      },
      { mark: { type: "circle", size: 120, opacity: 0, aria: false }, encoding: { tooltip: { field: "tip" } } },
    ],
  };
}
