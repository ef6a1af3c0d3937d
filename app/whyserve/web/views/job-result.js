// A finished job: its summary, and its rows a page at a time.

import { json, send } from "../api.js";
import { settingsOf } from "../controls/settings.js";
import { card, field, h, note, table } from "../dom.js";
import { emptyView, Panel } from "../panel.js";
import { downloads, figures, foldedListings, provenance, warnings } from "../result.js";
import { rowLink } from "../rows.js";
import { number, withError, withoutRounding } from "../wording.js";
import { inPageWords } from "./file-problem.js";

const ROWS_CHARTED = 400;
const ROWS_LISTED = 10;
const FEATURES_LISTED = 3;

export async function jobResult(model, job) {
  const path = `jobs/${job.id}/result`;
  if (job.destination) return folderResult(await json(path));
  if (!job.progress.total)
    return emptyView("The file has no rows", note("It has the model's columns, and nothing under them."));
  const result = await json(`${path}?format=charts&limit=${ROWS_CHARTED}`);
  const { limit, total, next } = result.page;
  const wide = result.explanations.length > 0 ? ["wide.csv", "wide.parquet"] : [];
  const part = `The importances cover all ${number(total)} rows. The charts with a dot for each row hold only the first ${number(limit)}.`;
  return [
    warnings(result.warnings.map(inPageWords)),
    card(provenance(result), next && note(part)),
    downloads(result, (query) => send(path + query), ["csv", "parquet", ...wide, "html", "png", "svg"]),
    await figures(result.charts),
    result.explanations.length + (result.skipped?.length ?? 0) > 0 && rowsCard(model, path, total),
    foldedListings("Values", result),
  ];
}

function folderResult(result) {
  const { explained, skipped, warned, parts } = result.counts;
  const counts = [
    ["Explained", explained],
    ["Skipped", skipped],
    ["With warnings", warned],
    ["Parts", parts],
  ];
  return [
    warnings(result.warnings),
    card(
      provenance(result, ...counts.map(([name, count]) => [name, number(count)])),
      h(
        "p",
        {},
        "The rows of ",
        h("code", {}, result.source),
        " are explained in ",
        h("code", {}, result.destination),
        ".",
      ),
    ),
  ];
}

function rowsCard(model, path, total) {
  const read = async (first, signal) =>
    rowsTable(model, await json(`${path}?offset=${first}&limit=${ROWS_LISTED}`, { signal }), first);
  const panel = new Panel(read);
  const place = h("span", { class: "note", role: "status" });
  let offset = 0;
  function turnTo(row) {
    if (!(row >= 0 && row < total)) return;
    offset = row - (row % ROWS_LISTED);
    place.textContent = `${offset} to ${Math.min(offset + ROWS_LISTED, total) - 1}, of ${number(total)}`;
    previous.ariaDisabled = offset === 0;
    following.ariaDisabled = last.ariaDisabled = offset + ROWS_LISTED >= total;
    panel.ask(() => offset);
  }
  const previous = h("button", { onclick: () => turnTo(offset - ROWS_LISTED) }, "Previous");
  const following = h("button", { onclick: () => turnTo(offset + ROWS_LISTED) }, "Next");
  const last = h("button", { onclick: () => turnTo(total - 1) }, "Last");
  const jump = h("input", { type: "number", min: 0, max: total - 1, onchange: () => turnTo(jump.valueAsNumber) });
  turnTo(0);
  return card(
    h(
      "div",
      { class: "spread" },
      h("h2", {}, "Rows"),
      h("div", { class: "buttons" }, place, previous, following, last, field("Go to row", jump)),
    ),
    panel.element,
    note("Rows count from 0 and leave out the header, as in the downloads. Choose one to edit it."),
  );
}

function rowsTable(model, { request, explanations, skipped = [] }, first) {
  const name = ({ instance, id }) => `Row ${instance}${id === undefined || id === null ? "" : ` (${id})`}`;
  function opening(each) {
    const row = request.instances[each.instance - first];
    return rowLink(model, row, name(each), {
      row,
      added: null,
      version: String(request.model_version),
      settings: settingsOf(request),
    });
  }
  const cells = (each) =>
    each.attributions
      ? [
          opening(each),
          each.output + (each.decision ? ` (decision: ${each.decision})` : ""),
          number(each.prediction),
          each.reasons?.map(({ text }) => h("div", {}, text)) ??
            withoutRounding(each).attributions.slice(0, FEATURES_LISTED).map(chip),
        ]
      : [name(each), "skipped", "", (each.line ? `Line ${each.line} of the file, ` : "") + inPageWords(each.message)];
  const lines = [...explanations, ...skipped].sort((a, b) => a.instance - b.instance);
  return table(
    "Rows",
    ["Row", "Output explained", "#Prediction", request.reasons ? "Reasons" : "Largest attributions"],
    lines.map(cells),
  );
}

function chip({ feature, attribution, stderr }) {
  const side = attribution > 0 ? "raises" : "lowers";
  return h("span", { class: `chip ${side}` }, feature, " ", h("b", {}, withError(attribution, stderr)));
}
