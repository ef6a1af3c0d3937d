// The parts that every view of a result shares.

import { send } from "./api.js";
import { figure } from "./chart.js";
import { card, facts, field, fill, folding, h, note, select, worded } from "./dom.js";
import { longTable, searchable } from "./lists.js";
import { problemView } from "./panel.js";
import { snippets } from "./snippets.js";
import { counted, unitsName } from "./wording.js";

const FEW_CHARTS = 4;
const FEW_LISTINGS = 6;
const VALUES_LISTED = 40;
const FORMATS = { html: "HTML report", png: "PNG", svg: "SVG", csv: "CSV", parquet: "Parquet", json: "JSON" };
const WIDE_FORMATS = { "wide.csv": "Wide CSV", "wide.parquet": "Wide Parquet" };

export function warnings(texts) {
  return texts.map((text) => h("p", { class: "warning" }, h("b", {}, "Warning. "), worded(text)));
}

export function provenance(result, ...more) {
  const { name, rows, reference } = result.background;
  const background = ["Background", `${name ?? "given"}, ${counted(rows, "row")}`];
  return facts([
    ["Method", result.method],
    ["Units", unitsName(result.units)],
    reference ? ["Reference", result.request.against ? "the other row" : reference] : background,
    ...more,
  ]);
}

/** Each chart in a card. Dependence plots share one, and of many effects the strongest few are shown. */
export async function figures(charts) {
  const ofKind = (kind) => charts.filter(({ usermeta }) => usermeta.kind === kind);
  const [dependences, effects] = [ofKind("dependence"), ofKind("effect")];
  const draw = (specs) => Promise.all(specs.map((spec) => figure(spec)));
  const textOf = ({ usermeta }) => `${usermeta.feature} ${usermeta.output}`;
  return [
    ...(await draw(charts.filter((spec) => !dependences.includes(spec) && !effects.includes(spec)))),
    ...(dependences.length ? [await dependence(dependences)] : []),
    ...(effects.length ? [searchable(effects, { few: FEW_CHARTS, noun: "a feature", textOf }, draw)] : []),
  ];
}

async function dependence(specs) {
  const several = new Set(specs.map(({ usermeta }) => usermeta.output)).size > 1;
  const label = ({ feature, output }) => (several ? `${feature} (${output})` : feature);
  const choice = select(
    specs.map(({ usermeta }, at) => [at, label(usermeta)]),
    {
      async onchange() {
        await draw();
        choice.focus();
      },
    },
  );
  const holder = h("div");
  const control = field("Feature", choice);
  const draw = async () => fill(holder, await figure(specs[choice.value], control));
  return draw();
}

/** The numbers behind a chart, for screen readers and for checking. */
export function valuesTable(headers, rows) {
  return folding("Values", {}, longTable("Values", headers, rows, { few: VALUES_LISTED }));
}

/** One of the server's own tables of a result. `dress` is as for `longTable`, and `more` heads its added cells. */
export function listing({ title, headers, rows, facts: named, note: remark, guide }, { dress, more = [] } = {}) {
  return card(
    h("h2", {}, title),
    facts(Object.entries(named)),
    note(worded(remark)),
    rows.length > 0 && longTable(title, [...headers, ...more], rows, { dress }),
    guide?.length > 0 &&
      h(
        "ul",
        { class: "note guide" },
        guide.map((text) => h("li", {}, worded(text))),
      ),
  );
}

export function listings(result) {
  const draw = (some) => some.map((each) => listing(each));
  return searchable(result.listings, { few: FEW_LISTINGS, noun: "a table", textOf: ({ title }) => title }, draw);
}

/** Listings that only repeat the charts. */
export const foldedListings = (title, result) => folding(title, {}, listings(result));

/** `fetchAs` takes a query such as `?format=csv`. A plain link could not carry the key. */
export function downloads(result, fetchAs, formats = Object.keys(FORMATS)) {
  const { id, version } = result.model;
  const query = (format) =>
    format === "json" ? "" : `?format=${format.replace("wide.", "")}${format in WIDE_FORMATS ? "&layout=wide" : ""}`;
  const problem = h("div");
  function button(format) {
    const name = `${id}-v${version}-${result.method}.${format}`;
    const element = saveButton(FORMATS[format] ?? WIDE_FORMATS[format], name, () => fetchAs(query(format)), problem);
    element.dataset.acts = "";
    return element;
  }
  return card(h("div", { class: "buttons" }, h("h2", {}, "Download"), formats.map(button)), problem);
}

/** The request that made a result, to copy, and that result in other formats. */
export function takeaways(path, body, result) {
  return [snippets(path, body, { result }), downloads(result, (query) => send(path + query, { body }))];
}

/** Saves the response of `fetchFile` under `name`, or shows in `problem` why it can't. */
export function saveButton(label, name, fetchFile, problem) {
  async function save({ target: button }) {
    if (button.ariaDisabled) return;
    button.ariaDisabled = true;
    try {
      const href = URL.createObjectURL(await (await fetchFile()).blob());
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      fill(problem);
    } catch (error) {
      fill(problem, problemView(error));
    }
    button.ariaDisabled = null;
  }
  return h("button", { onclick: save }, label);
}
