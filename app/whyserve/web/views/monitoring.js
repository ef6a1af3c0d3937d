// Performance, fairness and drift over the last periods that have records, and the review.

import { json, send } from "../api.js";
import { card, facts, h, note, worded } from "../dom.js";
import { figures, foldedListings, saveButton, warnings } from "../result.js";
import { driftByPeriod } from "./drift.js";

const PERIODS_SHOWN = 12;
const ROWS_IN_A_PERIOD = 60;
const DAY = 86_400_000;
const fixed =
  (length, origin = 0) =>
  (time, later) =>
    (Math.floor((time - origin) / length) + later) * length + origin;

/** For each length: its name in the API, and the start of the period that a time is in, or of a later one. */
export const PERIODS = {
  day: { every: "1d", edge: fixed(DAY) },
  hour: { every: "1h", edge: fixed(DAY / 24) },
  week: { every: "1w", edge: fixed(7 * DAY, 4 * DAY) }, // from Monday
  month: {
    every: "1mo",
    edge: (time, later) => Date.UTC(new Date(time).getUTCFullYear(), new Date(time).getUTCMonth() + later),
  },
};

/** With no period, it takes one that suits the traffic. */
export async function overTime(model, chosen, signal) {
  const period = chosen ?? (await suitedPeriod(model, signal));
  const measure = async (name, query) => {
    try {
      return await json(
        `models/${model.id}/${name}?${new URLSearchParams({ version: model.version, format: "charts", ...query })}`,
        { signal },
      );
    } catch (error) {
      if (error.status === 404) return null; // no outcomes, or the rows are another version's
      if (error.status === 422 && name !== "drift") return error; // the other sections may still be shown
      throw error;
    }
  };
  const spans = await recordedPeriods(model, period, signal);
  if (!spans.length) return review(model);
  const drifts = [];
  for (const span of model.methods.drift.usable ? spans.filter((each) => each.hasTwo) : []) {
    const result = await measure("drift", { since: span.since, until: span.until });
    if (result) drifts.push({ label: span.since.slice(0, period === "hour" ? 16 : 10).replace("T", " "), result });
  }
  const { since } = spans[0];
  const hasNoOutcome =
    drifts.length === spans.length && drifts.every(({ result }) => result.details.rows_with_outcomes === 0);
  const performance = !hasNoOutcome && (await measure("performance", { since, every: PERIODS[period].every }));
  const hasOneTarget = model.decision || model.task !== "classification" || model.outputs.length === 2;
  const fairness = model.attributes.length > 0 && hasOneTarget && (await measure("fairness", { since }));
  const from = `since ${since.slice(0, 10)}`;
  return [
    review(model),
    await section(
      `Performance ${from}`,
      performance,
      `No record of version ${model.version} has an outcome yet. Send them to \`POST /models/${model.id}/outcomes\`.`,
    ),
    await section(
      `Fairness ${from}`,
      fairness,
      model.attributes.length > 0 && hasOneTarget
        ? `Version ${model.version} has no record in this time.`
        : "This needs a version with `attributes`, and a `decision` if it has several classes.",
    ),
    model.methods.drift.usable
      ? await driftByPeriod(drifts, period)
      : await section("Drift", null, `It isn't measured, since ${model.methods.drift.reason}.`),
  ];
}

/** The shortest that holds enough rows to measure, among the newest records. */
async function suitedPeriod(model, signal) {
  const { decisions } = await json(`decisions?${new URLSearchParams({ model_id: model.id, limit: 1000 })}`, { signal });
  const periods = (name) => new Set(decisions.map(({ time }) => PERIODS[name].edge(Date.parse(time), 0))).size;
  return ["day", "week"].find((name) => periods(name) <= Math.max(decisions.length / ROWS_IN_A_PERIOD, 3)) ?? "month";
}

/** Oldest first. Traffic from a file of logs may have ended long ago. */
async function recordedPeriods(model, period, signal) {
  const spans = [];
  while (spans.length < PERIODS_SHOWN) {
    const query = new URLSearchParams({ model_id: model.id, limit: 2, ...(spans.length && { until: spans[0].since }) });
    const [newest, next] = (await json(`decisions?${query}`, { signal })).decisions.map(({ time }) => Date.parse(time));
    if (newest === undefined) break;
    const [since, until] = [0, 1].map((later) => PERIODS[period].edge(newest, later));
    spans.unshift({
      since: new Date(since).toISOString(),
      until: new Date(until).toISOString(),
      hasTwo: next >= since,
    });
  }
  return spans;
}

async function section(title, result, wayOut) {
  if (!result) return card(h("h2", {}, title), note(worded(wayOut)));
  if (result instanceof Error) return card(h("h2", {}, title), note(worded(result.message)));
  const tables = foldedListings(`${title.split(" ")[0]} in tables`, result);
  const overall =
    result.performance &&
    card(
      facts([...Object.entries(result.listings[0].facts), ...result.listings[0].rows]),
      note("In brackets are 95% intervals."),
    );
  return [h("h2", {}, title), warnings(result.warnings), overall, await figures(result.charts), tables];
}

function review(model) {
  const status = h("div", { role: "status" });
  const fetchIt = () => send(`models/${model.id}/review?version=${model.version}&format=html`);
  const save = saveButton("Save the review", `${model.id}-v${model.version}-review.html`, fetchIt, status);
  const about = note("One document for a validator: the model, its data and checks, and all that is measured of it.");
  return card(h("div", { class: "spread" }, h("h2", {}, "Review"), save), about, status);
}
