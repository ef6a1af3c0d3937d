// The row to explain: a stored sample, edited in a form made from the schema, or pasted as JSON.

import { announceEdit, controlCard, field, fill, folding, h, note, select } from "../dom.js";
import { badEntry } from "../panel.js";
import { counted } from "../wording.js";
import { NUMBER_HELP, cell } from "./cells.js";
import { thumbnail } from "./thumbnail.js";

const CELLS_SHOWN = 100;
const FILTER_FROM = 16;
const OWN = "own";
const JSON_HELP = 'The row must be one JSON object of columns and values, such as {"age": 41}.';

export class RowForm {
  #model;
  #row;
  #picker;
  #cells = h("div", { class: "cells" });
  #filter = h("input", { type: "search", placeholder: "Find a column", "aria-label": "Find a column" });
  #text = h("textarea", { rows: 6, spellcheck: "false", "aria-label": "The row as JSON" });

  constructor(model) {
    this.#model = model;
    const samples = model.samples.map((_, at) => [at, `Sample ${at + 1}`]);
    this.#picker = select([...samples, [OWN, "Edited", true]], {
      oninput: () => this.#pick(this.#picker.value),
    });
    this.#filter.addEventListener("input", (event) => {
      event.stopPropagation();
      this.#drawCells();
    });
    this.#text.addEventListener("input", () => this.#paste());
    this.element = controlCard(
      "Row",
      field("Start from", this.#picker),
      model.schema.columns.length >= FILTER_FROM && this.#filter,
      this.#cells,
      folding("As JSON", { kind: "inset" }, this.#text),
    );
    this.#pick(0);
  }

  /** The row for a request. Throws if an entry can't be sent as it stands. */
  read() {
    if (!this.#row) throw badEntry(JSON_HELP);
    const mistyped = Object.entries(this.#row).find(([, value]) => Number.isNaN(value));
    if (mistyped) throw badEntry(`${mistyped[0]}: ${NUMBER_HELP}, or nothing for a missing value.`);
    return { ...this.#row };
  }

  use(row, origin = OWN) {
    this.#row = { ...row };
    this.#changed(origin);
    this.#drawCells();
  }

  #pick(at) {
    this.use(this.#model.samples[at], at);
  }

  #changed(origin) {
    this.#picker.value = origin;
    this.#text.value = JSON.stringify(this.#row);
  }

  #paste() {
    try {
      const row = JSON.parse(this.#text.value);
      this.#row = row instanceof Object && !Array.isArray(row) ? row : null;
    } catch {
      this.#row = null;
    }
    this.#picker.value = OWN;
    this.#drawCells();
  }

  #drawCells() {
    const { columns } = this.#model.schema;
    if (columns[0].kind === "tensor") return this.#drawGallery(columns[0]);
    const wanted = this.#filter.value.trim().toLowerCase();
    const matching = this.#row ? columns.filter(({ name }) => name.toLowerCase().includes(wanted)) : [];
    const cellOf = (column) =>
      cell(column, this.#row[column.name] ?? null, (value) => {
        this.#row = { ...this.#row, [column.name]: value };
        this.#changed(OWN);
      });
    const more = matching.length - CELLS_SHOWN;
    fill(
      this.#cells,
      matching.slice(0, CELLS_SHOWN).map(cellOf),
      more > 0 && note(`And ${counted(more, "more column")}: find them by name.`),
      this.#row && !matching.length && note("No column has that in its name."),
    );
  }

  #drawGallery({ name, shape }) {
    const button = (sample, at) => {
      const onclick = () => {
        this.#pick(at);
        announceEdit(this.#cells);
      };
      return h("button", { onclick, "aria-label": `Sample ${at + 1}` }, thumbnail(sample[name], shape));
    };
    if (!this.#cells.children.length) {
      fill(this.#cells, this.#model.samples.map(button)).className = "gallery";
    }
    for (const [at, child] of [...this.#cells.children].entries()) {
      child.ariaPressed = String(at) === this.#picker.value;
    }
  }
}
