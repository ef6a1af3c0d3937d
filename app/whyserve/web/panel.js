// Where a view shows the answer to its latest question, or why there is none.

import { Problem, sleep } from "./api.js";
import { h, note, replace, worded } from "./dom.js";
import { counted } from "./wording.js";

// A quick request is left to finish, so a dragged slider has one in flight at a time.
const PATIENCE_SECONDS = 1;
const FAULTS_SHOWN = 8;

export class Panel {
  #turn = 0;
  #running = null;
  #controller = null;
  #content = h("div", { class: "stack" });
  element = h("div", { class: "panel" }, h("p", { class: "working" }, "Working…"), this.#content);

  /** `task` takes an abort signal and returns what to show. */
  async show(task) {
    const turn = ++this.#turn;
    this.element.setAttribute("aria-busy", true);
    await Promise.race([this.#running, sleep(PATIENCE_SECONDS)]);
    if (turn !== this.#turn) return;
    this.#controller?.abort();
    this.#controller = new AbortController();
    this.#running = this.#draw(task, this.#controller.signal);
    await this.#running;
    if (turn === this.#turn) this.element.setAttribute("aria-busy", false);
  }

  async #draw(task, signal) {
    let content;
    try {
      content = await task(signal);
    } catch (error) {
      if (!signal.aborted) content = problemView(error, () => this.show(task));
    }
    if (!signal.aborted) replace(this.#content, content);
  }
}

const TITLES = { 401: "This server needs an API key", 422: "This can't be explained as it is" };

export function problemView(error, retry) {
  if (!(error instanceof Problem)) console.error(error);
  const faults = error.errors ?? [];
  const mayPass = error.status !== 422;
  const fault = ({ loc, message }) => {
    const where = loc.filter((part) => part !== "instances" && part !== 0).join(" › ");
    return h("p", {}, where && [h("code", {}, where), ": "], worded(message));
  };
  return h(
    "div",
    { class: "card problem", role: "alert" },
    h("h2", {}, TITLES[error.status] ?? error.title ?? "The page failed"),
    faults.length > FAULTS_SHOWN && note(`The first ${FAULTS_SHOWN} of ${counted(faults.length, "fault")}.`),
    faults.length ? faults.slice(0, FAULTS_SHOWN).map(fault) : h("p", {}, worded(error.message)),
    retry && mayPass && h("button", { onclick: retry }, "Try again"),
  );
}

export const badEntry = (detail, errors) => new Problem({ detail, status: 422, errors });

export const emptyView = (title, ...children) =>
  h("div", { class: "card empty" }, h("h2", {}, title), children);
