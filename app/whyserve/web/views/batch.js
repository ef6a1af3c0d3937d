// A file of rows, explained as a job. The address holds the job, and a list holds the others.

import { Problem, json, sleep } from "../api.js";
import { explanationSettings, trialOf } from "../controls/settings.js";
import { uploadControl } from "../controls/upload.js";
import { controlCard, h, note, replace } from "../dom.js";
import { Panel, emptyView } from "../panel.js";
import { pin } from "../place.js";
import { snippets } from "../snippets.js";
import { number } from "../wording.js";
import { fileProblem } from "./file-problem.js";
import { isActive, jobList, progressCard } from "./job-cards.js";
import { jobResult } from "./job-result.js";

const POLL_SECONDS = 0.4;

export function batchView(context) {
  const { model } = context;
  const settings = explanationSettings(context);
  const upload = uploadControl(submit);
  const [status, panel, jobs] = [h("div"), new Panel(), jobList(model)];
  let turn = 0;
  let watched = null;

  function submit(file, fields, more) {
    const mine = ++turn;
    replace(status);
    panel.show(async (signal) => {
      const request = { ...trialOf(model, ...settings), summarize: true, ...more };
      const body = new FormData();
      for (const part of [["request", JSON.stringify(request)], ...fields, ["file", file]]) body.append(...part);
      try {
        const { id } = await json("jobs", { body, signal });
        if (mine === turn) watch(id, snippets("jobs", () => request, { name: file.name, fields }));
        return [];
      } catch (error) {
        if (error.status !== 422) throw error;
        return fileProblem(error, upload);
      }
    });
  }

  async function watch(id, request) {
    const mine = ++turn;
    const progress = progressCard((watched = id));
    if (status.isConnected) pin({ job: id });
    replace(status, progress.element);
    jobs.refresh();
    while (mine === turn && status.isConnected) {
      try {
        const job = await json(`jobs/${encodeURIComponent(id)}`);
        if (mine !== turn) return;
        progress.show(job);
        if (!isActive(job)) return finish(() => outcome(job, request));
      } catch (error) {
        if (mine !== turn) return;
        if (error.status !== null && error.status < 500) {
          replace(status);
          return finish(() => Promise.reject(error));
        }
        progress.lose();
      }
      await sleep(POLL_SECONDS);
    }
  }

  function finish(task) {
    jobs.refresh();
    panel.show(task);
  }

  async function outcome(job, request) {
    if (job.status === "failed") throw new Problem(job.error);
    return [job.status === "succeeded" && (await jobResult(job)), request];
  }

  return {
    settings,
    controls: [upload.options, controlCard("Settings", settings.map(({ element }) => element)), jobs.element],
    output: h("div", { class: "stack" }, upload.element, status, panel.element),
    drop: upload.take,
    enter({ job = watched }) {
      panel.show(() => (job ? [] : invitation(model)));
      if (job) watch(job);
      else jobs.refresh();
    },
  };
}

function invitation({ schema: { columns } }) {
  const names = columns.slice(0, 12).map(({ name }) => [h("code", {}, name), " "]);
  const more = columns.length - names.length;
  return emptyView(
    "No file yet",
    note("Give one row for each prediction, with these columns in any order:"),
    h("p", {}, names, more > 0 && `and ${number(more)} more`),
  );
}
