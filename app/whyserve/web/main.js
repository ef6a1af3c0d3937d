// Chooses the model and the view from the address, so that a link shows the same page.

import { apiKey, json, useKey } from "./api.js";
import { RowForm } from "./controls/row.js";
import { byId, fill, h, note, options } from "./dom.js";
import { emptyView, problemView } from "./panel.js";
import { aboutView } from "./views/about.js";
import { batchView } from "./views/batch.js";
import { compareView } from "./views/compare.js";
import { modelView } from "./views/model.js";
import { rowView } from "./views/row.js";

// A view has `output`, and may have `controls` and `refresh`, which is called at each edit.
const VIEWS = new Map([
  ["row", { title: "One row", make: rowView }],
  ["compare", { title: "Compare", make: compareView }],
  ["model", { title: "Whole model", make: modelView }],
  ["batch", { title: "Batch", make: batchView }],
  ["about", { title: "About", make: aboutView }],
]);

const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function link(changes) {
  const parts = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts)}`;
}

const tabs = new Map([...VIEWS].map(([name, { title }]) => [name, h("a", {}, title)]));
let opened = null; // the model on show, with the views that keep its edits
let shown = null;
let turn = 0;

async function navigate() {
  const mine = ++turn;
  const { model, version, view } = place();
  const key = JSON.stringify([model, version]);
  try {
    const next = opened?.key === key ? opened : await open(model, version);
    if (mine !== turn) return;
    opened = next && { ...next, key };
    if (opened) showView(VIEWS.has(view) ? view : "row");
    else show({ output: noModels() });
  } catch (error) {
    if (mine !== turn) return;
    opened = null;
    show({ output: problemView(error, navigate) });
  }
}

async function open(wanted, version) {
  const { models } = await json("models");
  byId("choice").hidden = !models.length;
  if (!models.length) return null;
  const id = wanted ?? (models.find(({ error }) => !error) ?? models[0]).id;
  showChoice(models, id, version);
  const query = version ? `?${new URLSearchParams({ version })}` : "";
  const [model, { methods }] = await Promise.all([json(`models/${encodeURIComponent(id)}${query}`), json("methods")]);
  const rowForm = new RowForm(model);
  const filling = (part) => methods.filter(({ fills }) => fills === part);
  function openRow(row) {
    rowForm.use(row);
    location.hash = link({ view: "row" });
  }
  const context = { model, rowForm, openRow, rowMethods: filling("explanations"), datasetMethods: filling("importances") };
  return { context, views: new Map() };
}

function showChoice(models, id, version) {
  fill(byId("model"), options(models.map((each) => each.id))).value = id;
  const { versions = [], aliases = {} } = models.find((each) => each.id === id) ?? {};
  const label = (number) => [number, ...Object.keys(aliases).filter((alias) => aliases[alias] === number)].join(" · ");
  fill(byId("version"), options(versions.map((number) => [number, label(number)])));
  byId("version").value = aliases[version] ?? version ?? versions.at(-1);
}

function showView(name) {
  const { context, views } = opened;
  if (!views.has(name)) views.set(name, VIEWS.get(name).make(context));
  for (const [each, tab] of tabs) {
    tab.href = link({ view: each });
    tab.ariaCurrent = each === name ? "page" : null;
  }
  document.title = `${context.model.id} · ${VIEWS.get(name).title} · whyserve`;
  show(views.get(name));
}

function show(view) {
  shown = view;
  byId("views").hidden = !opened;
  fill(byId("controls"), view.controls);
  fill(byId("output"), view.output);
  view.refresh?.();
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
byId("controls").addEventListener("input", () => shown.refresh?.());
byId("model").onchange = ({ target }) => (location.hash = link({ model: target.value, version: null }));
byId("version").onchange = ({ target }) => (location.hash = link({ model: byId("model").value, version: target.value }));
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
addEventListener("hashchange", navigate);
navigate();
