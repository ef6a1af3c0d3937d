// Long lists: the first few, with a search and a way to see more.

import { h, replace, table } from "./dom.js";
import { number } from "./wording.js";

const FEW_ROWS = 10;
const MORE = 10; // times the first few

/** `draw` takes some of the items, and gives what to show or a promise of it. */
export function searchable(items, { few, noun, textOf }, draw) {
  const holder = h("div", { class: "stack" });
  const status = h("span", { class: "note", role: "status" });
  let [count, turn] = [few, 0];
  async function show() {
    const mine = ++turn;
    const words = search.value.toLowerCase().split(/\s+/);
    const matching = items.filter((item) => words.every((word) => textOf(item).toLowerCase().includes(word)));
    more.hidden = matching.length <= count;
    const found = `${number(matching.length)}${matching.length < items.length ? " found" : ""}`;
    status.textContent = more.hidden ? found : `The first ${number(count)} of ${found}`;
    holder.ariaBusy = true;
    const content = await draw(matching.slice(0, count));
    if (mine !== turn) return;
    replace(holder, content);
    holder.ariaBusy = false;
  }
  function showFirst(some) {
    count = some;
    show();
  }
  const label = `Find ${noun}`;
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => showFirst(few) });
  const more = h("button", { onclick: () => showFirst(count + few * (few < FEW_ROWS ? 1 : MORE)) }, "Show more");
  show();
  if (items.length <= few) return holder;
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "buttons finder" }, search, status),
    holder,
    h("div", {}, more),
  );
}

/** A table of texts. `dress` may turn a row's texts into other cells, given the row's place. */
export function longTable(label, headers, rows, { few = FEW_ROWS, dress = (row) => row } = {}) {
  const draw = (places) =>
    table(
      label,
      headers,
      places.map((at) => dress(rows[at], at)),
    );
  const places = [...rows.keys()];
  if (rows.length <= 1.5 * few) return draw(places);
  return searchable(places, { few, noun: "in this table", textOf: (at) => rows[at].join(" ") }, draw);
}
