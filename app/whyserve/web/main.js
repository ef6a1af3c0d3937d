// Chooses the model and the view from the address, so that a link shows the same page.

import { apiKey, json, useKey } from "./api.js";
import { RowForm } from "./controls/row.js";
import { fits } from "./controls/settings.js";
import { byId, fill, h, note, options, replace } from "./dom.js";
import { emptyView, problemView } from "./panel.js";
import { go, link, pin, place, unpacked } from "./place.js";
import { aboutView } from "./views/about.js";
import { batchView } from "./views/batch.js";
import { CHANGE_KINDS, changeView } from "./views/change.js";
import { compareView } from "./views/compare.js";
import { logView } from "./views/log.js";
import { modelView } from "./views/model.js";
import { rowView } from "./views/row.js";
import { versionsView } from "./views/versions.js";

const canChange = ({ model, filling }) => filling(...CHANGE_KINDS).some(({ name }) => fits(model, name));
const hasFeatures = ({ model }) => model.schema.columns.some(({ kind, free_text }) => kind !== "image" && !free_text);

// A view has `output`. It may have `controls`, `settings` (the controls that the address keeps),
// `refresh`, which is called at each edit, `enter`, which is called at each visit, and
// `drop`, which takes a file.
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

const tabs = new Map([...VIEWS].map(([name, { title }]) => [name, h("a", {}, title)]));
const kept = new Map(); // each view's settings, by model and view
let opened = null; // the version on show, with its views
let shown = null;
let turn = 0;

async function navigate() {
  const mine = ++turn;
  const wanted = place();
  try {
    const isOpen = opened && wanted.model === opened.context.model.id && wanted.version === String(opened.context.model.version);
    const next = isOpen ? opened : await open(wanted, () => mine === turn);
    if (mine !== turn) return;
    opened = next;
    if (opened) showView(wanted);
    else show({ output: noModels() });
  } catch (error) {
    if (mine !== turn) return;
    opened = null;
    show({ output: problemView(error, navigate) });
  }
}

async function open({ model: wanted, version }, isCurrent) {
  byId("output").ariaBusy = true;
  const { models } = await json("models");
  if (!isCurrent()) return null;
  byId("choice").hidden = !models.length;
  if (!models.length) return null;
  const id = wanted ?? (models.find(({ error }) => !error) ?? models[0]).id;
  showChoice(models, id, version);
  const query = version ? `?${new URLSearchParams({ version })}` : "";
  const [model, { methods }] = await Promise.all([json(`models/${encodeURIComponent(id)}${query}`), json("methods")]);
  const filling = (...kinds) => methods.filter(({ fills }) => kinds.includes(fills));
  return { models, context: { model, methods, filling, rowForm: new RowForm(model) }, views: new Map() };
}

function showChoice(models, id, version) {
  fill(byId("model"), options(models.map((each) => each.id))).value = id;
  const { versions = [], aliases = {} } = models.find((each) => each.id === id) ?? {};
  const label = (number) => [number, ...Object.keys(aliases).filter((alias) => aliases[alias] === number)].join(" · ");
  fill(byId("version"), options(versions.map((number) => [number, label(number)])));
  byId("version").value = aliases[version] ?? version ?? aliases.default ?? versions.at(-1);
}

function showView(wanted) {
  const { models, context, views } = opened;
  const { model, rowForm } = context;
  for (const [each, tab] of tabs) tab.hidden = VIEWS.get(each).offered?.(context) === false;
  const name = tabs.get(wanted.view)?.hidden === false ? wanted.view : "row";
  if (!views.has(name)) views.set(name, { name, ...VIEWS.get(name).make(context) });
  const view = views.get(name);
  showChoice(models, model.id, model.version);
  pin({ model: model.id, version: model.version, view: name });
  rowForm.restore(wanted.row);
  const settings = unpacked(wanted.with) ?? kept.get(`${model.id}/${name}`);
  for (const control of (settings && view.settings) || []) control.write(settings);
  for (const [each, tab] of tabs) tab.ariaCurrent = each === name ? "page" : null;
  document.title = `${model.id} · ${VIEWS.get(name).title} · whyserve`;
  show(view);
  view.enter?.(wanted);
}

function show(view) {
  shown = view;
  byId("views").hidden = !opened;
  byId("output").ariaBusy = false;
  replace(byId("controls"), view.controls);
  replace(byId("output"), view.output);
  refresh();
}

function refresh() {
  shown.refresh?.();
  if (!opened) return;
  const { model, rowForm } = opened.context;
  try {
    const settings = shown.settings && Object.assign({}, ...shown.settings.map((control) => control.read()));
    kept.set(`${model.id}/${shown.name}`, settings);
    pin({ row: rowForm.inAddress(), with: settings && JSON.stringify(settings) });
  } catch {
    // The view shows what is mistyped, and the address keeps the last that was sound.
  }
  for (const [name, tab] of tabs) tab.href = link({ view: name, with: null, job: null, record: null });
}

function noModels() {
  return emptyView(
    "No models yet",
    note("Register one, and this server has it within a second:"),
    h("pre", {}, "whyserve register credit model.skops --data train.csv --target Status"),
    note("Or look around first, with ", h("code", {}, "whyserve serve --demo"), "."),
    h("button", { onclick: navigate }, "Look again"),
  );
}

function askForKey(message) {
  if (byId("key-dialog").open) return;
  fill(byId("key-message"), message);
  byId("key").value = apiKey();
  byId("key-dialog").showModal();
  byId("key").select();
}

fill(byId("views"), [...tabs.values()]).hidden = true;
byId("controls").addEventListener("input", refresh);
byId("model").onchange = ({ target }) => (location.hash = new URLSearchParams({ model: target.value, view: place().view ?? "row" }));
byId("version").onchange = ({ target }) => go({ model: byId("model").value, version: target.value, job: null, record: null });
byId("skip").onclick = () => byId("output").focus();
byId("key-button").onclick = () => askForKey("Needed only if this server was started with keys.");
byId("key-cancel").onclick = () => byId("key-dialog").close();
byId("key-form").onsubmit = () => {
  useKey(byId("key").value.trim());
  navigate();
};
addEventListener("unauthorized", () =>
  askForKey(apiKey() ? "The server refused that key." : "This server needs a key. Ask whoever runs it."),
);
// Or the browser would leave the page to show a file that misses the box.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") shown?.drop?.(event.dataTransfer.files[0]);
  });
}
addEventListener("hashchange", navigate);
navigate();
