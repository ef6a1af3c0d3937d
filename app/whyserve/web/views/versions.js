// What another version answers otherwise, on this one's stored rows.

import { json, send } from "../api.js";
import { choiceControl } from "../controls/settings.js";
import { card, controlCard, note } from "../dom.js";
import { Panel } from "../panel.js";
import { downloads, figures, listings, warnings } from "../result.js";
import { snippets } from "../snippets.js";
import { counted } from "../wording.js";

const ROWS = 200;

export function versionsView({ model }) {
  const others = model.versions.filter((number) => number !== model.version);
  others.sort((a, b) => Math.abs(a - model.version) - Math.abs(b - model.version));
  const other = choiceControl("Against version", "against", others);
  const panel = new Panel();
  async function compare(signal) {
    const query = new URLSearchParams({ version: model.version, limit: ROWS });
    const { instances } = await json(`models/${model.id}/sample?${query}`, { signal });
    const request = () => ({ model_id: model.id, instances, versions: [model.version, other.chosen()].sort((a, b) => a - b) });
    const result = await json("compare?format=charts", { body: request(), signal });
    return [
      warnings(result.warnings),
      card(note(`On ${counted(instances.length, "stored row")} of version ${model.version}.`)),
      await figures(result.charts),
      listings(result),
      snippets("compare", request),
      downloads(result, (query) => send(`compare${query}`, { body: request() })),
    ];
  }
  return { settings: [other], controls: controlCard("Settings", other.element), output: panel.element, refresh: () => panel.show(compare) };
}
