// What another version answers otherwise, on the recorded rows or on this version's stored ones.

import { json } from "../api.js";
import { choiceControl, together } from "../controls/settings.js";
import { card, controlCard, note } from "../dom.js";
import { Panel } from "../panel.js";
import { figures, listing, takeaways, warnings } from "../result.js";
import { rowLink } from "../rows.js";
import { current } from "../state.js";
import { counted, number } from "../wording.js";

const FEW_ROWS = 200;
const MOST_ROWS = 1000;
const RECORDED = "recorded";

export function versionsView({ model }) {
  const others = model.versions.filter((version) => version !== model.version);
  others.sort((a, b) => Math.abs(a - model.version) - Math.abs(b - model.version));
  const sizes = new Set([FEW_ROWS, MOST_ROWS].map((size) => Math.min(size, model.sample_rows)));
  const stored = [...sizes].map((size) => [size, `${number(size)} stored`]);
  let recorded = null; // the choice of the log's rows, once it is known whether there are any
  const controls = together(
    choiceControl(
      "Against version",
      "against",
      others.map((version) => [version, String(version)]),
    ),
    choiceControl("Rows", "rows", () => [...(recorded ?? []), ...stored]),
  );
  const panel = new Panel((asked, signal) => compare(model, asked, signal));
  function show({ settings }) {
    controls.show(settings);
    panel.element.ariaBusy ??= true;
    if (recorded) panel.ask(() => controls.read(settings));
  }
  json(`decisions?${new URLSearchParams({ model_id: model.id, limit: 1 })}`)
    .catch(() => ({ decisions: [] }))
    .then(({ decisions }) => {
      recorded = decisions.map(() => [RECORDED, "recorded"]);
      show(current());
    });
  return { controls: controlCard("Settings", controls.element), output: panel.element, show };
}

async function compare(model, { against, rows }, signal) {
  const body = { model_id: model.id, versions: [model.version, against].sort((a, b) => a - b) };
  if (rows !== RECORDED) {
    const query = new URLSearchParams({ version: model.version, limit: rows });
    body.instances = (await json(`models/${model.id}/sample?${query}`, { signal })).instances;
  }
  const result = await json("compare?format=charts", { body, signal });
  const { instances, ids } = result.request;
  const ofRows = (each) => (cells, at) => {
    const place = each.instances[at];
    return [rowLink(model, instances[place], cells[0]), ...cells.slice(1)];
  };
  // A stored row has no id, since the model's sample doesn't keep it. Its name is the one in the view Why.
  const named = (each) => ({
    ...each,
    rows: each.rows.map(([name, ...cells], at) => [nameOf(each.instances[at]) ?? name, ...cells]),
  });
  const nameOf = (place) => ids?.[place]?.toString() ?? (body.instances ? `Sample ${place + 1}` : null);
  const table = (each) => (each.instances?.length ? listing(named(each), { dress: ofRows(each) }) : listing(each));
  const source = body.instances ? "stored row" : "recorded row";
  return [
    warnings(result.warnings),
    card(
      note(
        `Versions ${body.versions.join(" and ")}, on ${counted(result.details.rows, source)}. Choose a row to explain it under version ${model.version}.`,
      ),
    ),
    await figures(result.charts),
    result.listings.map(table),
    takeaways("compare", body, result),
  ];
}
