// A job's progress, and the list of a model's jobs.

import { json, send } from "../api.js";
import { card, fill, folding, h, note, replace } from "../dom.js";
import { link } from "../place.js";
import { counted, moment, number } from "../wording.js";

const JOBS_READ = 100;
const LIST_SECONDS = 2;

export const isActive = ({ status }) => status === "queued" || status === "running";

export function progressCard(id) {
  const bar = h("progress", { "aria-label": "Rows explained" });
  const words = h("span", { role: "status" });
  const [count, about, failure] = [h("span", { class: "note" }), note(), h("p", { role: "alert" })];
  async function onclick() {
    fill(failure);
    await send(`jobs/${encodeURIComponent(id)}`, { method: "DELETE" }).catch((error) => fill(failure, `It was not cancelled. ${error.message}`));
  }
  const cancel = h("button", { onclick }, "Cancel");
  const title = h("div", { class: "buttons" }, h("h2", {}, "Job ", words), count);
  const say = (text) => words.textContent !== text && fill(words, text);
  return {
    element: card(h("div", { class: "spread" }, title, cancel), bar, about, failure),
    lose: () => say("out of reach; trying again"),
    show(job) {
      const { done, total } = job.progress;
      say(job.status);
      Object.assign(bar, { max: total, value: done });
      fill(count, `${number(done)} of ${counted(total, "row")}`);
      fill(about, `${job.model.id}, version ${job.model.version}, by ${job.method}. Id `, h("code", {}, id));
      cancel.hidden = !isActive(job);
      if (cancel.hidden) fill(failure);
    },
  };
}

/** Of every version, so that a new one hides no job. */
export function jobList(model) {
  const list = h("div", { class: "stack" });
  let timer;
  const line = ({ id, status, created_at: at, progress, model: { version } }) =>
    h("div", {}, h("a", { href: link({ view: "batch", job: id }) }, moment(at)), note(`${status}, ${counted(progress.total, "row")}, version ${version}`));
  async function refresh() {
    let isBusy = true;
    try {
      const { jobs, page } = await json(`jobs?limit=${JOBS_READ}`);
      const own = jobs.filter((job) => job.model.id === model.id);
      replace(list, page.next && note(`Among your newest ${JOBS_READ} jobs.`), own.length ? own.map(line) : note("None yet."));
      isBusy = own.some(isActive);
    } catch (error) {
      replace(list, note(error.message));
      isBusy = error.status === null;
    }
    clearTimeout(timer);
    if (isBusy && list.isConnected) timer = setTimeout(refresh, LIST_SECONDS * 1000);
  }
  return { element: folding("My jobs", { open: matchMedia("(min-width: 861px)").matches }, list), refresh };
}
