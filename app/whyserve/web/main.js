// Shows the model and the view that the state names.

import { apiKey, json, useKey } from "./api.js";
import { fits } from "./controls/method.js";
import { byId, fill, h, note, options, replace } from "./dom.js";
import { emptyView, leavePanels, problemView } from "./panel.js";
import { fittedRows } from "./rows.js";
import { current, edit, go, hrefOf, link, watch } from "./state.js";
import { aboutView } from "./views/about.js";
import { batchView } from "./views/batch.js";
import { CHANGE_KINDS, changeView } from "./views/change.js";
import { compareView } from "./views/compare.js";
import { logView } from "./views/log.js";
import { modelView } from "./views/model.js";
import { rowView } from "./views/row.js";
import { versionsView } from "./views/versions.js";

const canChange = ({ model, filling }) => filling(...CHANGE_KINDS).some(({ name }) => fits(model, name));
const hasFeatures = ({ model }) =>
  model.task !== "generation" && model.schema.columns.some(({ kind, free_text }) => kind !== "image" && !free_text);

// A view is made anew at each visit, so it remembers nothing. It has `output`, and may have
// `controls`, `show`, which takes the state after each change, and `drop`, which takes a file.
const VIEWS = new Map([
  ["row", { title: "Why", make: rowView }],
  ["change", { title: "What would change it", make: changeView, offered: canChange }],
  ["model", { title: "Overall", make: modelView, offered: hasFeatures }],
  ["log", { title: "Over time", make: logView }],
  ["versions", { title: "Versions", make: versionsView, offered: ({ model }) => model.versions.length > 1 }],
  ["compare", { title: "Compare methods", make: compareView }],
  ["batch", { title: "Batch", make: batchView }],
  ["about", { title: "About", make: aboutView }],
]);

const toView = (view) => ({ view, record: null, find: null, pages: null });
const tabs = new Map([...VIEWS].map(([name, { title }]) => [name, link(toView(name), title)]));
let opened = null; // the version that was last asked for, with its `context` once that has come
let shown = {};

function render() {
  const state = current();
  if (!opened || state.model !== opened.model || state.version !== opened.version) return open(state);
  const { context } = opened;
  if (!context) return;
  for (const [name, tab] of tabs) tab.hidden = VIEWS.get(name).offered?.(context) === false;
  if (tabs.get(state.view)?.hidden !== false) return edit({ view: "row" });
  for (const [name, tab] of tabs) {
    Object.assign(tab, { href: hrefOf(toView(name)), ariaCurrent: name === state.view ? "page" : null });
  }
  if (shown.name !== state.view) {
    const { title, make } = VIEWS.get(state.view);
    document.title = `${state.model} · ${title} · whyserve`;
    mount(() => ({ name: state.view, ...make(context) }));
  }
  shown.show?.(state);
}

function mount(make) {
  leavePanels();
  shown = make();
  byId("views").hidden = !shown.name && !shown.isLoading;
  byId("output").ariaBusy = Boolean(shown.isLoading);
  replace(byId("controls"), shown.controls);
  replace(byId("output"), shown.output);
}

async function open({ model: id, version }) {
  const mine = { model: id, version };
  opened = mine;
  mount(() => ({ isLoading: true, output: note("Loading…") }));
  try {
    const { models } = await json("models");
    if (opened !== mine) return;
    byId("choice").hidden = !models.length;
    if (!models.length) return mount(noModels);
    id ??= (models.find(({ error }) => !error) ?? models[0]).id;
    showChoice(models, id, version);
    const query = version ? `?${new URLSearchParams({ version })}` : "";
    const paths = [`models/${encodeURIComponent(id)}${query}`, "methods"];
    const [model, { methods }] = await Promise.all(paths.map((path) => json(path)));
    if (opened !== mine) return;
    const filling = (...kinds) => methods.filter(({ fills }) => kinds.includes(fills));
    const place = { model: model.id, version: String(model.version) };
    Object.assign(mine, place, { context: { model, methods, filling } });
    showChoice(models, model.id, model.version);
    edit({ ...place, ...fittedRows(model, current()) });
  } catch (error) {
    if (opened === mine) mount(() => ({ output: problemView(error, reopen) }));
  }
}

const reopen = () => open(current());

function showChoice(models, id, version) {
  fill(byId("model"), options(models.map((each) => each.id))).value = id;
  const { versions = [], aliases = {} } = models.find((each) => each.id === id) ?? {};
  const label = (number) => [number, ...Object.keys(aliases).filter((alias) => aliases[alias] === number)].join(" · ");
  fill(byId("version"), options(versions.map((number) => [number, label(number)])));
  byId("version").value = aliases[version] ?? version ?? aliases.default ?? versions.at(-1);
}

function noModels() {
  const output = emptyView(
    "No models yet",
    note("Register one, and this server has it within a second:"),
    h("pre", {}, "whyserve register credit model.skops --data train.csv --target Status"),
    note("Or look around first, with ", h("code", {}, "whyserve serve --demo"), "."),
    h("button", { onclick: reopen }, "Look again"),
  );
  return { output };
}

function askForKey(message) {
  if (byId("key-dialog").open) return;
  fill(byId("key-message"), message);
  byId("key").value = apiKey();
  byId("key-dialog").showModal();
  byId("key").select();
}

fill(byId("views"), [...tabs.values()]);
byId("model").onchange = ({ target }) => go({ model: target.value, version: null });
byId("version").onchange = ({ target }) => go({ model: byId("model").value, version: target.value, record: null });
byId("skip").onclick = () => byId("output").focus();
byId("key-button").onclick = () => askForKey("Needed only if this server was started with keys.");
byId("key-cancel").onclick = () => byId("key-dialog").close();
byId("key-form").onsubmit = () => {
  useKey(byId("key").value.trim());
  reopen();
};
addEventListener("unauthorized", () =>
  askForKey(apiKey() ? "The server refused that key." : "This server needs a key. Ask whoever runs it."),
);
// Or the browser would leave the page to show a file that misses the box.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") shown.drop?.(event.dataTransfer.files[0]);
  });
}
watch(render);
