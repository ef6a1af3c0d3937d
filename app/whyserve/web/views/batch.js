// A file or a folder of rows, explained as a job. The state holds the job on show, and a list holds the others.

import { json, Problem, sleep } from "../api.js";
import { dialectControl, foldersControl, keepControl } from "../controls/batch.js";
import { explanationSettings, together, trialOf } from "../controls/settings.js";
import { card, controlCard, filePicker, h, note, replace } from "../dom.js";
import { emptyView, Panel, problemView } from "../panel.js";
import { takesImage } from "../rows.js";
import { snippets } from "../snippets.js";
import { current, edit, editSettings } from "../state.js";
import { number } from "../wording.js";
import { fileProblem } from "./file-problem.js";
import { isActive, jobList, posted, progressCard, remember } from "./job-cards.js";
import { jobResult } from "./job-result.js";

const POLL_SECONDS = 0.4;
const COLUMNS_NAMED = 12;

export function batchView(context) {
  const { model } = context;
  const runAgain = () => current().upload?.file && submit(current().upload);
  const [fields, dialect] = [together(explanationSettings(context), keepControl()), dialectControl(runAgain)];
  const folders = foldersControl((places) => submit({ places }));
  const picker = filePicker((file) => submit({ file }));
  const [again, holder, jobs] = [
    h("button", { onclick: runAgain }, "Run again"),
    h("div", { class: "stack" }),
    jobList(model),
  ];
  const remedies = {
    point: dialect.point,
    choose: () => picker.click(),
    skipBadRows() {
      editSettings({ on_error: "skip" });
      runAgain();
    },
  };
  let shown;

  /** It goes on when the view is left, since it only changes the state. */
  async function submit({ file, places }) {
    const { settings } = current();
    const upload = { file, places };
    edit({ job: null, upload });
    let outcome;
    try {
      const { on_error: onError, ...form } = dialect.read(settings);
      const request = trialOf(model, {
        ...fields.read(settings),
        ...places,
        summarize: true,
        ...(onError && { on_error: onError }),
      });
      outcome = { id: await post(request, file, Object.entries(form)) };
    } catch (error) {
      outcome = { error };
    }
    if (current().upload === upload) edit({ upload: { ...upload, ...outcome }, job: current().job ?? outcome.id });
  }

  function uploadView({ file, error }) {
    if (!error)
      return card(
        h("h2", { role: "status" }, file ? `Sending ${file.name}…` : "Starting the job…"),
        h("progress", { "aria-label": "Sending" }),
      );
    return file && error.status === 422 ? fileProblem(file.name, error, remedies) : problemView(error);
  }

  return {
    controls: [dialect.element, folders.element, controlCard("Settings", fields.element), jobs.element],
    output: h(
      "div",
      { class: "stack" },
      dropzone(h("button", { class: "primary", onclick: remedies.choose }, "Choose a file"), again, picker),
      holder,
    ),
    drop: (file) => submit({ file }),
    show({ settings, job, upload }) {
      for (const control of [fields, dialect, folders]) control.show(settings);
      again.hidden = !upload?.file || Boolean(job && job !== upload.id);
      const wanted = job ?? upload ?? null;
      jobs.show(job, upload?.id);
      if (wanted === shown) return;
      shown = wanted;
      replace(holder, job ? jobView(model, job, jobs.refresh) : upload ? uploadView(upload) : invitation(model));
    },
  };
}

/** Starts a job, and gives its id. */
async function post(request, file, fields) {
  const form = new FormData();
  for (const part of file ? [["request", JSON.stringify(request)], ...fields, ["file", file]] : [])
    form.append(...part);
  const { id } = await json("jobs", { body: file ? form : request });
  remember(id, { request, upload: file && { name: file.name, fields } });
  return id;
}

function dropzone(...buttons) {
  const drag = ({ type }) => element.classList.toggle("over", type === "dragover"); // the page itself takes the file
  const element = h(
    "div",
    { class: "dropzone", ondragover: drag, ondragleave: drag, ondrop: drag },
    h("b", {}, "Drop a file here"),
    note("CSV, Parquet, JSON Lines or xlsx. It runs as a job on the server."),
    h("div", { class: "buttons" }, buttons),
  );
  return element;
}

/** One job, which is watched for as long as it is on the page. */
function jobView(model, id, onEnd) {
  const progress = progressCard(id);
  const element = h("div", { class: "stack" }, progress.element);
  async function outcome(job) {
    if (job.status === "failed") throw new Problem(job.error);
    const sent = posted(id);
    return [job.status === "succeeded" && (await jobResult(model, job)), sent && snippets("jobs", sent.request, sent)];
  }
  async function poll() {
    try {
      const job = await json(`jobs/${encodeURIComponent(id)}`);
      if (!element.isConnected) return;
      progress.show(job);
      if (!isActive(job)) {
        const panel = new Panel(outcome);
        element.append(panel.element);
        panel.ask(() => job);
        return onEnd();
      }
    } catch (error) {
      if (error.status !== null && error.status < 500) return replace(element, problemView(error));
      progress.lose();
    }
    await sleep(POLL_SECONDS);
    if (element.isConnected) poll();
  }
  poll();
  return element;
}

function invitation(model) {
  if (takesImage(model)) {
    return emptyView(
      "No file yet",
      note("Give an image. For a folder of them, use ", h("code", {}, "whyserve explain"), "."),
    );
  }
  const { columns } = model.schema;
  const names = columns.slice(0, COLUMNS_NAMED).map(({ name }) => [h("code", {}, name), " "]);
  const more = columns.length - names.length;
  return emptyView(
    "No file yet",
    note("Give one row for each prediction, with these columns in any order:"),
    h("p", {}, names, more > 0 && `and ${number(more)} more`),
  );
}
