// A file of rows, explained as a job. The tab remembers the job, so a reload goes on watching it.

import { Problem, json, send, sleep } from "../api.js";
import { explanationSettings, requestOf } from "../controls/settings.js";
import { uploadControl } from "../controls/upload.js";
import { card, controlCard, fill, h, note } from "../dom.js";
import { Panel, emptyView } from "../panel.js";
import { snippets } from "../snippets.js";
import { counted, number } from "../wording.js";
import { jobResult } from "./job-result.js";

const POLL_SECONDS = 0.4;

export function batchView(context) {
  const { model } = context;
  const memory = `whyserve-job/${model.id}/${model.version}`;
  const settings = explanationSettings(context);
  const upload = uploadControl(submit);
  const status = h("div");
  const panel = new Panel();
  let watched = null;

  function submit(file, fields) {
    watched = null;
    fill(status);
    panel.show(async (signal) => {
      const request = { ...requestOf(model, ...settings), summarize: true };
      const body = new FormData();
      for (const part of [["request", JSON.stringify(request)], ...fields, ["file", file]]) body.append(...part);
      const { id } = await json("jobs", { body, signal });
      sessionStorage.setItem(memory, id);
      watch(id, snippets("jobs", request, { name: file.name, fields }));
      return [];
    });
  }

  async function watch(id, request) {
    watched = id;
    const progress = progressCard(id);
    try {
      for (;;) {
        const job = await json(`jobs/${id}`);
        if (watched !== id) return;
        if (!progress.element.parentNode) fill(status, progress.element);
        progress.show(job);
        if (!isActive(job)) return panel.show((signal) => outcome(job, request, signal));
        await sleep(POLL_SECONDS);
      }
    } catch (error) {
      if (watched === id) lost(id, request, error);
    }
  }

  /** Shows the error once. "Try again" then watches the job again. */
  function lost(id, request, error) {
    if (error.status === 404) sessionStorage.removeItem(memory);
    let shown = false;
    panel.show(() => {
      if (shown) return void watch(id, request);
      shown = true;
      throw error;
    });
  }

  async function outcome(job, request, signal) {
    if (job.status === "failed") throw new Problem(job.error);
    return [job.status === "succeeded" && (await jobResult(job, context, signal)), request];
  }

  if (sessionStorage.getItem(memory)) watch(sessionStorage.getItem(memory));
  else panel.show(() => invitation(model));
  return {
    controls: [upload.options, controlCard("Settings", settings.map(({ element }) => element))],
    output: h("div", { class: "stack" }, upload.element, status, panel.element),
  };
}

const isActive = ({ status }) => status === "queued" || status === "running";

function invitation({ schema: { columns } }) {
  const names = columns.slice(0, 12).map(({ name }) => [h("code", {}, name), " "]);
  const more = columns.length - names.length;
  return emptyView(
    "No file yet",
    note("Give one row for each prediction, with these columns in any order:"),
    h("p", {}, names, more > 0 && `and ${number(more)} more`),
  );
}

function progressCard(id) {
  const bar = h("progress", { "aria-label": "Rows explained" });
  const words = h("span", { role: "status" });
  const count = h("span", { class: "note" });
  // If the job ends first, the next poll says so.
  const onclick = () => send(`jobs/${id}`, { method: "DELETE" }).catch(() => {});
  const cancel = h("button", { onclick }, "Cancel");
  const title = h("div", { class: "buttons" }, h("h2", {}, "Job ", words), count);
  return {
    element: card(h("div", { class: "spread" }, title, cancel), bar, note("Id ", h("code", {}, id))),
    show(job) {
      const { done, total } = job.progress;
      if (words.textContent !== job.status) fill(words, job.status);
      if (total) {
        Object.assign(bar, { max: total, value: done });
        fill(count, `${number(done)} of ${counted(total, "row")}`);
      }
      cancel.hidden = !isActive(job);
      bar.hidden = !isActive(job) && !total;
    },
  };
}
