// A finished job: its summary, and its rows a page at a time.

import { json, send } from "../api.js";
import { card, field, h, note, table } from "../dom.js";
import { Panel } from "../panel.js";
import { go } from "../place.js";
import { downloads, figures, importanceTable, provenance, warnings } from "../result.js";
import { number, withError } from "../wording.js";

const ROWS_CHARTED = 400;
const ROWS_LISTED = 10;
const FEATURES_LISTED = 3;

export async function jobResult(job) {
  const path = `jobs/${job.id}/result`;
  if (job.destination) return folderResult(await json(path));
  const result = await json(`${path}?format=charts&limit=${ROWS_CHARTED}`);
  const { limit, total, next } = result.page;
  const wide = result.explanations.length > 0 ? ["wide.csv", "wide.parquet"] : [];
  const part = `The importances cover all ${number(total)} rows. Charts of single rows, the report and the images hold only the first ${number(limit)}.`;
  return [
    warnings(result.warnings),
    card(provenance(result), next && note(part)),
    downloads(result, (query) => send(path + query + (query ? `&limit=${limit}` : "")), ["csv", "parquet", ...wide, "html", "png", "svg"]),
    await figures(result.charts),
    result.explanations.length + (result.skipped?.length ?? 0) > 0 && rowsCard(path, total),
    importanceTable(result),
  ];
}

function folderResult(result) {
  const { explained, skipped, warned, parts } = result.counts;
  const counts = [["Explained", explained], ["Skipped", skipped], ["With warnings", warned], ["Parts", parts]];
  return [
    warnings(result.warnings),
    card(
      provenance(result, ...counts.map(([name, count]) => [name, number(count)])),
      h("p", {}, "The rows of ", h("code", {}, result.source), " are explained in ", h("code", {}, result.destination), "."),
    ),
  ];
}

function rowsCard(path, total) {
  const panel = new Panel();
  const place = h("span", { class: "note", role: "status" });
  let offset = 0;
  function turnTo(row) {
    if (!(row >= 0 && row < total)) return;
    const first = (offset = row - (row % ROWS_LISTED));
    place.textContent = `${number(first)} to ${number(Math.min(first + ROWS_LISTED, total) - 1)}, of ${number(total)}`;
    previous.ariaDisabled = first === 0;
    following.ariaDisabled = last.ariaDisabled = first + ROWS_LISTED >= total;
    panel.show(async (signal) => rowsTable(await json(`${path}?offset=${first}&limit=${ROWS_LISTED}`, { signal }), first));
  }
  const previous = h("button", { onclick: () => turnTo(offset - ROWS_LISTED) }, "Previous");
  const following = h("button", { onclick: () => turnTo(offset + ROWS_LISTED) }, "Next");
  const last = h("button", { onclick: () => turnTo(total - 1) }, "Last");
  const jump = h("input", { type: "number", min: 0, max: total - 1, onchange: () => turnTo(jump.valueAsNumber) });
  turnTo(0);
  return card(
    h("div", { class: "spread" }, h("h2", {}, "Rows"), h("div", { class: "buttons" }, place, previous, following, last, field("Go to row", jump))),
    panel.element,
    note("Rows count from 0, as in the downloads. Choose one to edit it."),
  );
}

function rowsTable({ request, explanations, skipped = [] }, first) {
  const { model_id: model, model_version: version, instances, method, options, outputs, units, background, seed, reasons } = request;
  const settings = JSON.stringify({ method, options, outputs, units, background, seed, reasons });
  const name = ({ instance, id }) => `Row ${instance}${id === undefined || id === null ? "" : ` (${id})`}`;
  const open = (instance) => () => go({ model, version, view: "row", job: null, row: JSON.stringify(instances[instance - first]), with: settings });
  const cells = (each) =>
    each.attributions
      ? [
          h("button", { class: "link", onclick: open(each.instance) }, name(each)),
          each.output + (each.decision ? ` (decision: ${each.decision})` : ""),
          number(each.prediction),
          each.reasons?.map(({ text }) => h("div", {}, text)) ?? each.attributions.slice(0, FEATURES_LISTED).map(chip),
        ]
      : [name(each), "skipped", "", each.message];
  const lines = [...explanations, ...skipped].sort((a, b) => a.instance - b.instance);
  return table("Rows", ["Row", "Output explained", "#Prediction", reasons ? "Reasons" : "Largest attributions"], lines.map(cells));
}

function chip({ feature, attribution, stderr }) {
  const side = attribution > 0 ? "raises" : "lowers";
  return h("span", { class: `chip ${side}` }, feature, " ", h("b", {}, withError(attribution, stderr)));
}
