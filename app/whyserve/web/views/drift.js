// The drift of the recorded rows in each of the last periods.

import { json } from "../api.js";
import { figure } from "../chart.js";
import { card, h, note, replace, table } from "../dom.js";
import { figures, warnings } from "../result.js";
import { number, said, unitsName } from "../wording.js";

const HOUR = 3_600_000;
const PERIODS_SHOWN = 12;

export const PERIODS = { day: 24 * HOUR, hour: HOUR, week: 7 * 24 * HOUR };

export async function driftOverTime(model, period, signal) {
  const length = PERIODS[period];
  const newest = Math.floor(Date.now() / length) * length;
  const measured = [];
  for (let start = newest - (PERIODS_SHOWN - 1) * length; start <= newest; start += length) {
    const [since, until] = [start, start + length].map((time) => new Date(time).toISOString());
    const result = await driftOf(model, { since, until }, signal);
    if (result) measured.push({ label: since.slice(0, period === "hour" ? 16 : 10).replace("T", " "), result });
  }
  if (!measured.length) {
    return card(h("h2", {}, "Drift"), note(`None of the last ${PERIODS_SHOWN} ${period}s has two recorded rows of version ${model.version}.`));
  }
  const detail = h("div", { class: "stack" });
  const open = async ({ label, result }) => replace(detail, h("h2", {}, `The ${period} from ${label}`), warnings(result.warnings), await figures(result.charts));
  await open(measured.at(-1));
  const cells = (each) => [
    h("button", { class: "link", onclick: () => open(each) }, each.label),
    number(each.result.details.rows),
    referenceSaid(each.result.options.reference),
    said(each.result.details.drifted) || "none",
  ];
  const headers = ["From (UTC)", "#Rows", "Compared with", "Moved by more than chance"];
  return [await figure(meanScores(measured, period)), card(table("Drift", headers, measured.map(cells))), detail];
}

function referenceSaid(reference) {
  if (typeof reference === "number") return "the log's first period";
  return reference === "default" ? "the stored sample" : reference;
}

async function driftOf(model, span, signal) {
  const { decisions } = await json(`decisions?${new URLSearchParams({ model_id: model.id, limit: 2, ...span })}`, { signal });
  if (decisions.length < 2) return null;
  const query = new URLSearchParams({ version: model.version, format: "charts", ...span });
  try {
    return await json(`models/${model.id}/drift?${query}`, { signal });
  } catch (error) {
    if (error.status === 404) return null; // those rows are another version's
    throw error;
  }
}

function meanScores(measured, period) {
  const values = measured.flatMap(({ label, result: { details, importances } }) => {
    const { prediction_mean: means } = details;
    const byOutput = typeof means === "number" ? { [importances[0].output]: means } : means;
    return Object.entries(byOutput).map(([output, mean]) => ({ label, output, mean, tip: `${label}, ${output}: ${number(mean, 3)}` }));
  });
  const { units, charts: [{ config }] } = measured[0].result;
  return {
    usermeta: { kind: "drift-over-time" },
    title: { text: `The mean score, ${period} by ${period}`, subtitle: ["The table says which moves are more than chance."] },
    config,
    height: 200,
    data: { values },
    encoding: {
      x: { field: "label", type: "ordinal", title: null, axis: { labelAngle: 0, labelOverlap: true } },
      y: { field: "mean", type: "quantitative", title: `Mean (${unitsName(units)})`, scale: { zero: false } },
      color: { field: "output", title: null, scale: { range: ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"] } },
    },
    layer: [{ mark: "line" }, { mark: { type: "circle", size: 70, opacity: 1 }, encoding: { tooltip: { field: "tip" } } }],
  };
}
