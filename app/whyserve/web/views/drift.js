// The drift of the recorded rows in each of the last periods.

import { figure } from "../chart.js";
import { card, h, note, replace, table } from "../dom.js";
import { figures, warnings } from "../result.js";
import { number, said, unitsName } from "../wording.js";

/** `measured` has each period's label and result, oldest first. */
export async function driftByPeriod(measured, period) {
  if (!measured.length)
    return card(h("h2", {}, "Drift"), note(`No recent ${period} has two recorded rows of this version.`));
  const detail = h("div", { class: "stack" });
  const open = async ({ label, result }) =>
    replace(
      detail,
      h("h2", {}, `Drift in the ${period} from ${label}`),
      warnings(result.warnings),
      await figures(result.charts),
    );
  await open(measured.at(-1));
  const cells = (each) => [
    h("button", { class: "link", onclick: () => open(each) }, each.label),
    number(each.result.details.rows),
    referenceSaid(each.result),
    said(each.result.details.drifted) || "none",
  ];
  const headers = ["From (UTC)", "#Rows", "Compared with", "Moved by more than chance"];
  return [
    h("h2", {}, "Drift"),
    await figure(meanScores(measured, period)),
    card(table("Drift", headers, measured.map(cells))),
    detail,
  ];
}

function referenceSaid({ options: { reference }, details }) {
  if (details.reference_until || typeof reference === "number") return "the log's first period";
  return reference === "default" ? "the stored sample" : reference;
}

function meanScores(measured, period) {
  const values = measured.flatMap(({ label, result: { details, importances } }) => {
    const { prediction_mean: means } = details;
    const byOutput = typeof means === "number" ? { [importances[0].output]: means } : means;
    return Object.entries(byOutput).map(([output, mean]) => ({
      label,
      output,
      mean,
      tip: `${label}, ${output}: ${number(mean, 3)}`,
    }));
  });
  const {
    units,
    charts: [{ config }],
  } = measured[0].result;
  return {
    usermeta: { kind: "drift-over-time" },
    title: {
      text: `The mean score, ${period} by ${period}`,
      subtitle: ["The table says which moves are more than chance."],
    },
    config,
    height: 200,
    data: { values },
    encoding: {
      x: {
        field: "label",
        type: "ordinal",
        title: null,
        axis: { labelAngle: 0, labelOverlap: true, labelSeparation: 12 },
      },
      y: { field: "mean", type: "quantitative", title: `Mean (${unitsName(units)})`, scale: { zero: false } },
      color: {
        field: "output",
        title: null,
        ...(new Set(values.map(({ output }) => output)).size === 1 && { legend: null }),
        scale: { range: ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"] },
      },
    },
    layer: [
      { mark: "line" },
      { mark: { type: "circle", size: 70, opacity: 1 }, encoding: { tooltip: { field: "tip" } } },
    ],
  };
}
