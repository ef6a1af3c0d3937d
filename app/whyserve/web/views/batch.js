// A file or a folder of rows, explained as a job. The address holds the job, and a list holds the others.

import { Problem, json, sleep } from "../api.js";
import { foldersControl, keepControl } from "../controls/batch.js";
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
  const [upload, keep, folders] = [uploadControl(submitFile), keepControl(), foldersControl(submitFolders)];
  const [status, panel, jobs] = [h("div"), new Panel(), jobList(model)];
  let turn = 0;
  let watched = null;

  const requestWith = (more) => ({ ...trialOf(model, ...settings, keep), summarize: true, ...more });

  function submitFile(file, fields, more) {
    start(async (signal) => {
      const [request, body] = [requestWith(more), new FormData()];
      for (const part of [["request", JSON.stringify(request)], ...fields, ["file", file]]) body.append(...part);
      return [await json("jobs", { body, signal }), snippets("jobs", () => request, { name: file.name, fields })];
    }, (error) => (error.status === 422 ? fileProblem(error, upload) : Promise.reject(error)));
  }

  function submitFolders(places) {
    start(async (signal) => {
      const request = requestWith({ ...places, ...upload.onError() });
      return [await json("jobs", { body: request, signal }), snippets("jobs", () => request)];
    });
  }

  /** `post` gives the job and its request's snippets. `refused` may give a view of an error. */
  function start(post, refused) {
    const mine = ++turn;
    replace(status);
    const follow = ([{ id }, request]) => {
      if (mine === turn) watch(id, request);
      return [];
    };
    panel.show((signal) => post(signal).then(follow, refused));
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
    controls: [upload.options, folders, controlCard("Settings", [...settings, keep].map(({ element }) => element)), jobs.element],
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
