// Where a view shows the answer to a request, or why there is none.

import { Problem, sleep } from "./api.js";
import { byId, h, note, replace, worded } from "./dom.js";
import { counted } from "./wording.js";

// A quick request is left to finish, so a dragged slider has one in flight at a time.
const PATIENCE_SECONDS = 1;
const FAULTS_SHOWN = 8;

let visit = new AbortController();

/** Ends the work of every panel so far, whose view has gone. */
export function leavePanels() {
  visit.abort();
  visit = new AbortController();
}

/** Shows what `draw(request, signal)` gives for the latest request.
 * While that is on its way the old result fades, and its buttons with `data-acts` are disabled. */
export class Panel {
  #draw;
  #onFaults;
  #left = visit.signal;
  #latest = null;
  #running = null;
  #controller = null;
  #content = h("div", { class: "stack" });
  element = h("div", { class: "panel" }, h("p", { class: "working" }, "Working…"), this.#content);

  /** `onFaults` takes the `errors` of each answer, which are none if it succeeded. */
  constructor(draw, onFaults) {
    this.#draw = draw;
    this.#onFaults = onFaults;
    this.#left.addEventListener("abort", () => this.#controller?.abort());
  }

  /** `makeRequest` gives a JSON value, or throws at a bad entry. The same one isn't sent twice. */
  ask(makeRequest) {
    let asked;
    try {
      const request = makeRequest();
      asked = { request, key: JSON.stringify(request) };
    } catch (error) {
      asked = { error, key: JSON.stringify([error.message, error.errors]) };
    }
    if (asked.key !== this.#latest?.key) this.#start(asked);
  }

  async #start(asked) {
    this.#latest = asked;
    this.element.ariaBusy = true;
    this.#disableActions();
    await Promise.race([this.#running, sleep(PATIENCE_SECONDS)]);
    if (asked !== this.#latest || this.#left.aborted) return;
    this.#controller?.abort();
    this.#controller = new AbortController();
    this.#running = this.#answer(asked, this.#controller.signal);
  }

  async #answer(asked, signal) {
    let [content, faults] = [null, []];
    try {
      if (asked.error) throw asked.error;
      content = await this.#draw(asked.request, signal);
    } catch (error) {
      if (signal.aborted) return;
      [content, faults] = [problemView(error, () => this.#start({ ...this.#latest })), error.errors ?? []];
    }
    if (signal.aborted) return;
    replace(this.#content, content);
    this.#onFaults?.(faults);
    if (asked === this.#latest) this.element.ariaBusy = false;
    else this.#disableActions();
  }

  #disableActions() {
    for (const button of this.#content.querySelectorAll("[data-acts]")) button.disabled = true;
  }
}

/** On a phone the controls come first, and may fill the screen. */
export function showResult() {
  scrollTo(0, 0);
  byId("output").focus({ preventScroll: true });
  if (byId("output").getBoundingClientRect().top > innerHeight / 2) byId("output").scrollIntoView();
}

const TITLES = { 401: "This server needs an API key", 422: "This can't be explained as it is" };
const PLACES = { instances: [], against: ["the other row"] };
const NO_IMAGE = /^expected \{"b64".*the bytes of a (.+) file;.*/;

export function problemView(error, retry) {
  if (!(error instanceof Problem)) console.error(error);
  const faults = error.errors ?? [];
  const mayPass = error.status !== 422;
  const fault = ({ loc: [field, ...loc], message }) => {
    const where = [PLACES[field] ?? field ?? [], loc.filter((part) => part !== 0)].flat().join(" › ");
    const words = message.replace(NO_IMAGE, "this file is no image that can be read. Choose a $1 file.");
    return h("p", {}, where && [h("code", {}, where), ": "], worded(words));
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

export const emptyView = (title, ...children) => h("div", { class: "card empty" }, h("h2", {}, title), children);
