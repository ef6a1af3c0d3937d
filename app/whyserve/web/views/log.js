// Over time: the recorded decisions, each of which can be verified or saved as a notice, and what is measured of them.

import { json, send } from "../api.js";
import { choiceControl } from "../controls/settings.js";
import { card, controlCard, facts, field, fill, h, note, table } from "../dom.js";
import { headline, highlights, method, reasons, values } from "../explanation.js";
import { emptyView, Panel, problemView, showResult } from "../panel.js";
import { downloads, figures, listings, saveButton, warnings } from "../result.js";
import { go, link } from "../state.js";
import { moment } from "../wording.js";
import { bothRows } from "./against.js";
import { overTime, PERIODS } from "./monitoring.js";
import { answerAndSources, hasSources } from "./sources.js";

const LISTED = 8;
const ROW_SECTIONS = ["explanations", "counterfactuals", "rules", "interactions"];
const ALL = { record: null, find: null, pages: null };

export function logView({ model }) {
  const subject = h("input", { type: "search", autocomplete: "off" });
  const period = choiceControl("Measure by", "period", [
    [null, "automatic"],
    ...Object.keys(PERIODS).map((name) => [name, name]),
  ]);
  const records = new Panel((asked, signal) =>
    asked.record ? recorded(asked.record, signal) : list(model, asked, signal),
  );
  const measures = new Panel((name, signal) => overTime(model, name, signal));
  let found;
  function onsubmit(event) {
    event.preventDefault();
    go({ ...ALL, find: subject.value.trim() || null });
    showResult();
  }
  const search = h("form", { class: "stack", onsubmit }, field("Id", subject), h("button", {}, "Find"));
  return {
    controls: [controlCard("Find a decision", search), controlCard("Periods", period.element)],
    output: h("div", { class: "stack" }, records.element, measures.element),
    show({ settings, record, find, pages }) {
      if (find !== found) subject.value = find ?? "";
      found = find;
      period.show(settings);
      measures.element.hidden = Boolean(record || find);
      records.ask(() => (record ? { record } : { find, pages: Array.isArray(pages) ? pages : [] }));
      if (!measures.element.hidden) measures.ask(() => period.chosen(settings));
    },
  };
}

async function list(model, { find, pages }, signal) {
  const query = {
    model_id: model.id,
    limit: LISTED,
    ...(find && { id: find }),
    ...(pages.length && { before: pages.at(-1) }),
  };
  const { decisions, page } = await json(`decisions?${new URLSearchParams(query)}`, { signal });
  const all = (find || !decisions.length) && link(ALL, "All decisions");
  if (!decisions.length && (find || pages.length))
    return emptyView(find ? `No decision for “${find}”` : "No older decisions", h("p", {}, all));
  if (!decisions.length) {
    const how = note(
      "A request is recorded if it says ",
      h("code", {}, '"record": true'),
      ", or the server was started with ",
      h("code", {}, "--record"),
      ".",
    );
    return emptyView("No recorded decisions", how);
  }
  const ifDecided = (cell) => (decisions.some(({ decision }) => decision) ? [cell] : []);
  const cells = (each) => [
    link({ record: each.record_id }, String(each.id ?? "(no id)"), showResult),
    ...ifDecided(each.decision),
    moment(each.time),
    String(each.model.version),
  ];
  const turn = (label, to) =>
    h("button", { "aria-disabled": String(!to), onclick: () => to && go({ pages: to.length ? to : null }) }, label);
  const older = page.next && [...pages, new URL(page.next, location.href).searchParams.get("before")];
  const buttons = (older || pages.length > 0) && [
    turn("Newer", pages.length > 0 && pages.slice(0, -1)),
    turn("Older", older),
  ];
  const first = pages.length * LISTED;
  const title = find
    ? `Decisions for “${find}”`
    : buttons
      ? `Decisions ${first + 1} to ${first + decisions.length}, newest first`
      : "Decisions";
  return card(
    h("div", { class: "spread" }, h("h2", {}, title), h("div", { class: "buttons" }, all, buttons)),
    table("Decisions", ["Id", ...ifDecided("Decision"), "Decided", "#Version"], decisions.map(cells)),
  );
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
      fill(
        verdict,
        holds
          ? h(
              "span",
              { class: "badge exact" },
              notes.length ? `Verified. ${notes.join(" ")}` : "Verified: a replay gives the same numbers",
            )
          : warnings(["A replay differs.", ...notes, ...differences]),
      );
    } catch (error) {
      fill(verdict, problemView(error));
    }
  }
  const notice =
    decision &&
    saveButton("Save the notice", `notice-${id ?? recordId}.html`, () => send(`${path}?format=notice`), verdict);
  const buttons = [
    notice,
    h("button", { onclick: verify }, "Verify"),
    h("button", { onclick: () => print() }, "Print"),
    link(ALL, "All decisions"),
  ];
  const charts = await figures(result.charts);
  const ofAllOutputs = result.charts[0]?.usermeta.kind === "outputs" && charts.shift();
  const cards = (each, at) => [
    headline(result, each),
    reasons(result, each),
    bothRows(result, each),
    highlights(each),
    charts[at],
    method(result, each),
    values(each),
  ];
  return [
    card(
      h("div", { class: "spread" }, h("h2", {}, "Recorded decision"), h("div", { class: "buttons" }, buttons)),
      facts([
        ["Id", id],
        ["Decision", result.explanations.length ? null : decision],
        ["Decided", time && moment(time)],
        ["Recorded", moment(at)],
        ["Model", `${result.model.id}, version ${result.model.version}`],
        ["Record", recordId],
      ]),
      verdict,
    ),
    warnings(result.warnings),
    !result.explanations.length && [charts, listings(result)],
    ofAllOutputs,
    hasSources(result) ? answerAndSources(result) : result.explanations.map(cards),
    downloads(result, (query) => send(path + query)),
  ];
}
