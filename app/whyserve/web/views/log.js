// Over time: the recorded decisions, each of which can be verified or saved as a notice, and what is measured of them.

import { json, send } from "../api.js";
import { choiceControl } from "../controls/settings.js";
import { card, controlCard, facts, field, fill, h, note, table } from "../dom.js";
import { headline, highlights, method, reasons, values } from "../explanation.js";
import { Panel, emptyView, problemView } from "../panel.js";
import { go, link } from "../place.js";
import { downloads, figures, listings, saveButton, warnings } from "../result.js";
import { moment } from "../wording.js";
import { PERIODS, overTime } from "./monitoring.js";

const LISTED = 8;
const ROW_SECTIONS = ["explanations", "counterfactuals", "rules", "interactions"];

export function logView({ model }) {
  const subject = h("input", { type: "search", autocomplete: "off", oninput: (event) => event.stopPropagation() });
  const period = choiceControl("Measure by", "period", Object.keys(PERIODS));
  const [records, measures] = [new Panel(), new Panel()];
  let record = null;

  function find(event) {
    event.preventDefault();
    if (record) go({ record: null });
    else records.show(list());
  }

  const list = (path) => async (signal) => {
    const id = subject.value.trim();
    const query = new URLSearchParams({ model_id: model.id, limit: LISTED, ...(id && { id }) });
    const { decisions, page } = await json(path ?? `decisions?${query}`, { signal });
    if (!decisions.length) {
      const how = note("A request is recorded if it says ", h("code", {}, '"record": true'), ", or the server was started with ", h("code", {}, "--record"), ".");
      return emptyView(id ? `No decision for “${id}”` : "No recorded decisions", how);
    }
    const cells = (each) => [
      h("a", { href: link({ record: each.record_id }) }, String(each.id ?? "(no id)")),
      each.decision ?? "",
      moment(each.time),
      String(each.model.version),
    ];
    const older = page.next && h("button", { onclick: () => records.show(list(page.next.slice(1))) }, "Older");
    return card(
      h("div", { class: "spread" }, h("h2", {}, page.next || path ? `Decisions, ${LISTED} at a time, newest first` : "Decisions"), older),
      table("Decisions", ["Id", "Decision", "Decided", "#Version"], decisions.map(cells)),
    );
  };

  const search = h("form", { class: "stack", onsubmit: find }, field("Id", subject), h("button", {}, "Find"));
  return {
    settings: [period],
    controls: [controlCard("Find a decision", search), controlCard("Periods", period.element)],
    output: h("div", { class: "stack" }, records.element, measures.element),
    refresh: () => measures.show((signal) => overTime(model, period.chosen(), signal)),
    enter(wanted) {
      record = wanted.record;
      measures.element.hidden = Boolean(record);
      records.show(record ? (signal) => recorded(record, signal) : list());
    },
  };
}

async function recorded(recordId, signal) {
  const path = `decisions/${encodeURIComponent(recordId)}`;
  const result = await json(`${path}?format=charts`, { signal });
  const [{ id, decision, time, created_at: at }] = ROW_SECTIONS.flatMap((section) => result[section] ?? []);
  const verdict = h("div", { role: "status" });
  async function verify() {
    fill(verdict, note("Computing it again…"));
    try {
      const { holds, differences, notes } = await json(`${path}/verify`);
      fill(verdict, holds ? h("span", { class: "badge exact" }, notes.length ? `Verified. ${notes.join(" ")}` : "Verified: a replay gives the same numbers") : warnings(["A replay differs.", ...notes, ...differences]));
    } catch (error) {
      fill(verdict, problemView(error));
    }
  }
  const notice = decision && saveButton("Save the notice", `notice-${id ?? recordId}.html`, () => send(`${path}?format=notice`), verdict);
  const buttons = [notice, h("button", { onclick: verify }, "Verify"), h("button", { onclick: () => print() }, "Print"), h("a", { href: link({ record: null }) }, "All decisions")];
  const charts = await figures(result.charts);
  return [
    card(
      h("div", { class: "spread" }, h("h2", {}, "Recorded decision"), h("div", { class: "buttons" }, buttons)),
      facts([["Id", id], ["Decision", result.explanations.length ? null : decision], ["Decided", time && moment(time)], ["Recorded", moment(at)], ["Model", `${result.model.id}, version ${result.model.version}`], ["Record", recordId]]),
      verdict,
    ),
    warnings(result.warnings),
    !result.explanations.length && [listings(result), charts],
    result.explanations.map((each, at) => [headline(result, each), reasons(result, each), highlights(each), charts[at], method(result, each), values(each)]),
    downloads(result, (query) => send(path + query)),
  ];
}
