// A job's progress, and the list of a model's jobs.

import { json, send } from "../api.js";
import { card, controlCard, fill, h, note, replace } from "../dom.js";
import { showResult } from "../panel.js";
import { link } from "../state.js";
import { counted, moment, number } from "../wording.js";

const JOBS_READ = 100;
const LIST_SECONDS = 2;

export const isActive = ({ status }) => status === "queued" || status === "running";

// The server isn't told to keep a file's name, so this tab does, with the request and none of the rows.
export const remember = (id, sent) => sessionStorage.setItem(`job-${id}`, JSON.stringify(sent));

export const posted = (id) => JSON.parse(sessionStorage.getItem(`job-${id}`));

const sourceOf = (job) => job.source ?? posted(job.id)?.upload?.name;

export function progressCard(id) {
  const bar = h("progress", { "aria-label": "Rows explained" });
  const words = h("span", { role: "status" });
  const [count, about, failure] = [h("span", { class: "note" }), note(), h("p", { role: "alert" })];
  async function onclick() {
    fill(failure);
    await send(`jobs/${encodeURIComponent(id)}`, { method: "DELETE" }).catch((error) =>
      fill(failure, `It was not cancelled. ${error.message}`),
    );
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
      fill(
        about,
        sourceOf(job) && [h("b", {}, sourceOf(job)), ": "],
        `${job.model.id}, version ${job.model.version}, by ${job.method}. Id `,
        h("code", {}, id),
      );
      cancel.hidden = !isActive(job);
      if (cancel.hidden) fill(failure);
    },
  };
}

/** Of every version, so that a new one hides no job. */
export function jobList(model) {
  const list = h("div", { class: "stack" });
  let [timer, shown, turn] = [null, null, 0];
  function line(job) {
    const about = [
      job.status,
      counted(job.progress.total, "row"),
      `version ${job.model.version}`,
      sourceOf(job) && moment(job.created_at),
    ];
    return h(
      "div",
      {},
      link({ job: job.id }, sourceOf(job) ?? moment(job.created_at), showResult),
      note(about.filter(Boolean).join(", ")),
    );
  }
  async function refresh() {
    const mine = ++turn;
    let isBusy = true;
    try {
      const { jobs, page } = await json(`jobs?limit=${JOBS_READ}`);
      if (mine !== turn) return;
      const own = jobs.filter((job) => job.model.id === model.id);
      replace(
        list,
        page.next && note(`Among your newest ${JOBS_READ} jobs.`),
        own.length ? own.map(line) : note("None yet."),
      );
      isBusy = own.some(isActive);
    } catch (error) {
      replace(list, note(error.message));
      isBusy = error.status === null;
    }
    clearTimeout(timer);
    if (isBusy && list.isConnected) timer = setTimeout(refresh, LIST_SECONDS * 1000);
  }
  /** Reads the list again if these are not the jobs that the view knew of before. */
  function show(...ids) {
    if (ids.join() !== shown) refresh();
    shown = ids.join();
  }
  return { element: controlCard("My jobs", list), refresh, show };
}
