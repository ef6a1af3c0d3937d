// A finished job: its summary, and its rows a page at a time.

import { json, send } from "../api.js";
import { card, h, note, table } from "../dom.js";
import { Panel } from "../panel.js";
import { downloads, figures, importanceTable, provenance, warnings } from "../result.js";
import { number, withError } from "../wording.js";

const ROWS_CHARTED = 400;
const ROWS_LISTED = 10;
const FEATURES_LISTED = 3;

export async function jobResult(job, context, signal) {
  const path = `jobs/${job.id}/result`;
  const result = await json(`${path}?format=charts&limit=${ROWS_CHARTED}`, { signal });
  return [
    warnings(result.warnings),
    card(provenance(result)),
    downloads(result, (query) => send(path + query), ["csv", "parquet", "html", "png", "svg"]),
    await figures(result.charts),
    rowsCard(path, result.page.total, context),
    importanceTable(result),
  ];
}

function rowsCard(path, total, { openRow }) {
  const panel = new Panel();
  const place = h("span", { class: "note", role: "status" });
  let offset = 0;
  function turn(pages) {
    const next = offset + pages * ROWS_LISTED;
    if (next < 0 || next >= total) return;
    offset = next;
    place.textContent = `${number(offset)} to ${number(Math.min(offset + ROWS_LISTED, total) - 1)}, of ${number(total)}`;
    previous.ariaDisabled = offset === 0;
    following.ariaDisabled = offset + ROWS_LISTED >= total;
    panel.show(async (signal) => {
      const page = await json(`${path}?offset=${next}&limit=${ROWS_LISTED}`, { signal });
      const open = (instance) => () => openRow(page.request.instances[instance - next]);
      const cells = ({ instance, output, prediction, attributions, reasons }) => [
        h("button", { class: "link", onclick: open(instance) }, `Row ${instance}`),
        output,
        number(prediction),
        reasons?.map(({ text }) => h("div", {}, text)) ?? attributions.slice(0, FEATURES_LISTED).map(chip),
      ];
      const last = page.request.reasons ? "Reasons" : "Largest attributions";
      return table("Rows", ["Row", "Output", "#Prediction", last], page.explanations.map(cells));
    });
  }
  const previous = h("button", { onclick: () => turn(-1) }, "Previous");
  const following = h("button", { onclick: () => turn(1) }, "Next");
  turn(0);
  return card(
    h("div", { class: "spread" }, h("h2", {}, "Rows"), h("div", { class: "buttons" }, place, previous, following)),
    panel.element,
    note("Rows count from 0, as in the downloads. Choose one to edit it."),
  );
}

function chip({ feature, attribution, stderr }) {
  const side = attribution > 0 ? "raises" : "lowers";
  return h("span", { class: `chip ${side}` }, feature, " ", h("b", {}, withError(attribution, stderr)));
}
