// The parts that every view of a result shares.

import { figure } from "./chart.js";
import { card, facts, field, fill, folding, h, note, select, table, worded } from "./dom.js";
import { problemView } from "./panel.js";
import { counted, number, said, unitsName, withError } from "./wording.js";

const ROWS_LISTED = 500;
const FORMATS = { html: "HTML report", png: "PNG", svg: "SVG", csv: "CSV", parquet: "Parquet", json: "JSON" };
const WIDE_FORMATS = { "wide.csv": "Wide CSV", "wide.parquet": "Wide Parquet" };

export function warnings(texts) {
  return texts.map((text) => h("p", { class: "warning" }, h("b", {}, "Warning. "), worded(text)));
}

export function provenance(result, ...more) {
  const { name, rows, reference } = result.background;
  return facts([
    ["Method", result.method],
    ["Units", unitsName(result.units)],
    reference ? ["Reference", reference] : ["Background", `${name ?? "given"}, ${counted(rows, "row")}`],
    ...more,
  ]);
}

/** Each chart in a card; the dependence plots share one, with a choice of feature. */
export function figures(charts) {
  const isDependence = (spec) => spec.usermeta.kind === "dependence";
  const drawn = charts.filter((spec) => !isDependence(spec)).map((spec) => figure(spec));
  const dependences = charts.filter(isDependence);
  return Promise.all(dependences.length ? [...drawn, dependence(dependences)] : drawn);
}

async function dependence(specs) {
  const several = new Set(specs.map(({ usermeta }) => usermeta.output)).size > 1;
  const label = ({ feature, output }) => (several ? `${feature} (${output})` : feature);
  const choice = select(specs.map(({ usermeta }, at) => [at, label(usermeta)]), {
    async onchange() {
      await draw();
      choice.focus();
    },
  });
  const holder = h("div");
  const control = field("Feature", choice);
  const draw = async () => fill(holder, await figure(specs[choice.value], control));
  return draw();
}

/** The numbers behind a chart, for screen readers and for checking. */
export function valuesTable(headers, entries, cellsOf) {
  const listed = entries.slice(0, ROWS_LISTED);
  const cut = entries.length > listed.length && note(`The largest ${ROWS_LISTED} of ${number(entries.length)}. The CSV has all.`);
  return folding("Values", {}, cut, table("Values", headers, listed.map(cellsOf)));
}

/** The server's own tables of a result. `more` may give each row a last cell. */
export function listings(result, more) {
  return result.listings.map(({ title, headers, rows, facts: named, note: remark }) => {
    const listed = rows.slice(0, ROWS_LISTED).map((row, at) => (more ? [...row, more(at)] : row));
    return card(
      h("h2", {}, title),
      facts(Object.entries(named)),
      note(worded(remark)),
      rows.length > listed.length && note(`The first ${ROWS_LISTED} of ${number(rows.length)}. The CSV has all.`),
      rows.length > 0 && table(title, more ? [...headers, ""] : headers, listed),
    );
  });
}

export function importanceTable({ importances }) {
  return valuesTable(["Feature", "Output", "#Importance"], importances, (entry) => [
    entry.feature,
    entry.output ?? "all",
    withError(entry.importance, entry.stderr, "negative"),
  ]);
}

export const valueOf = (entry) => (entry.elements ? "tensor" : said(entry.value));

/** `fetchAs` takes a query such as `?format=csv`. A plain link could not carry the key. */
export function downloads(result, fetchAs, formats = Object.keys(FORMATS)) {
  const { id, version } = result.model;
  const query = (format) => (format === "json" ? "" : `?format=${format.replace("wide.", "")}${format in WIDE_FORMATS ? "&layout=wide" : ""}`);
  const button = (format) => [FORMATS[format] ?? WIDE_FORMATS[format], `${id}-v${version}-${result.method}.${format}`, () => fetchAs(query(format))];
  const problem = h("div");
  return card(h("div", { class: "buttons" }, h("h2", {}, "Download"), formats.map((format) => saveButton(...button(format), problem))), problem);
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
