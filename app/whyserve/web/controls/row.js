// The row to explain: a stored sample, edited in a form made from the schema, or pasted as JSON.

import { announceEdit, controlCard, field, fill, folding, h, note, select } from "../dom.js";
import { badEntry } from "../panel.js";
import { unpacked } from "../place.js";
import { counted, said } from "../wording.js";
import { NUMBER_HELP, cell } from "./cells.js";
import { thumbnail } from "./thumbnail.js";

const CELLS_SHOWN = 100;
const FILTER_FROM = 16;
const OWN = "own";
const JSON_HELP = 'The row must be one JSON object of columns and values, such as {"age": 41}.';
const LONGEST_IN_ADDRESS = 20_000;
// Python's json writes these words, which JSON lacks.
const STRING_OR_NON_FINITE = /"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)/g;

export class RowForm {
  #model;
  #row;
  #picker;
  #inputs = new Map();
  #remark = note();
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
      field("Start from", this.#picker, this.#remark),
      this.#isImage && field("Your image", h("input", { type: "file", accept: "image/*", oninput: (event) => event.stopPropagation(), onchange: ({ target }) => this.takeImage(target.files[0]) })),
      model.schema.columns.length >= FILTER_FROM && this.#filter,
      this.#cells,
      !this.#isImage && folding("As JSON", { kind: "inset" }, this.#text),
    );
    this.#pick(0);
  }

  /** The row for a request. Throws if an entry can't be sent as it stands. */
  read() {
    if (!this.#row) throw badEntry(JSON_HELP);
    const mistyped = Object.keys(this.#row).filter((name) => Number.isNaN(this.#row[name]));
    const fault = (name) => ({ loc: [name], message: `${NUMBER_HELP}, or nothing for a missing value (null in JSON).` });
    if (mistyped.length) throw badEntry("", mistyped.map(fault));
    return { ...this.#row };
  }

  /** Runs a task that sends the row, and marks the columns that it is refused for. */
  async marking(task) {
    const mark = (faults) => {
      for (const [name, input] of this.#inputs) input.ariaInvalid = faults.some(({ loc }) => loc.at(-1) === name);
    };
    try {
      const content = await task();
      mark([]);
      return content;
    } catch (error) {
      mark(error.errors ?? []);
      throw error;
    }
  }

  use(row) {
    const text = JSON.stringify(row);
    const sample = this.#model.samples.findIndex((each) => JSON.stringify(each) === text);
    this.#row = { ...row };
    this.#changed(sample < 0 ? OWN : sample);
    this.#drawCells();
  }

  /** The row itself where it fits, since another version has other samples. */
  inAddress() {
    const text = JSON.stringify(this.read());
    return text.length <= LONGEST_IN_ADDRESS ? text : this.#picker.value;
  }

  restore(text) {
    if (!text || text === JSON.stringify(this.#row)) return;
    const row = unpacked(text) ?? (/^\d+$/.test(text) && this.#model.samples[text]);
    if (!row) {
      if (this.#picker.value !== OWN) fill(this.#remark, "The address could not hold its row, so this is a sample.");
      return;
    }
    const [first] = this.#model.samples;
    const added = Object.keys(first).filter((name) => !Object.hasOwn(row, name));
    this.use(Object.fromEntries(Object.keys(first).map((name) => [name, added.includes(name) ? first[name] : row[name]])));
    if (added.length) fill(this.#remark, `New in this version, and taken from the first sample: ${said(added)}.`);
  }

  takeImage(file) {
    if (!file || !this.#isImage) return;
    const reader = new FileReader();
    reader.onload = () => {
      this.use({ [this.#model.schema.columns[0].name]: { b64: reader.result.split(",")[1] } });
      announceEdit(this.#cells);
    };
    reader.readAsDataURL(file);
  }

  get #isImage() {
    return this.#model.schema.columns[0].kind === "image";
  }

  #pick(at) {
    this.use(this.#model.samples[at]);
    this.#picker.value = at;
  }

  #changed(origin) {
    this.#picker.value = origin;
    fill(this.#remark);
    this.#text.value = JSON.stringify(this.#row);
  }

  #paste() {
    this.#row = unpacked(this.#text.value.replace(STRING_OR_NON_FINITE, (token, word) => (word ? "1e999" : token)));
    for (const [name, value] of Object.entries(this.#row ?? {})) if (value === Infinity || value === -Infinity) this.#row[name] = NaN;
    this.#picker.value = OWN;
    this.#drawCells();
  }

  #drawCells() {
    const { columns } = this.#model.schema;
    if (columns[0].kind === "tensor" || this.#isImage) return this.#drawGallery(columns[0]);
    const wanted = this.#filter.value.trim().toLowerCase();
    const matching = this.#row ? columns.filter(({ name }) => name.toLowerCase().includes(wanted)) : [];
    const cellOf = (column) => {
      const element = cell(column, this.#row[column.name] ?? null, (value) => {
        this.#row = { ...this.#row, [column.name]: value };
        this.#changed(OWN);
      });
      this.#inputs.set(column.name, element.children[1]);
      return element;
    };
    const more = matching.length - CELLS_SHOWN;
    fill(
      this.#cells,
      more > 0 && note(`The first ${CELLS_SHOWN} of ${counted(matching.length, "column")}. Find the others by name.`),
      matching.slice(0, CELLS_SHOWN).map(cellOf),
      this.#row && !matching.length && note("No column has that in its name."),
    );
  }

  #drawGallery({ name, shape }) {
    const button = (sample, at) => {
      const onclick = () => {
        this.#pick(at);
        announceEdit(this.#cells);
      };
      return h("button", { onclick, "aria-label": `Sample ${at + 1}` }, shape ? thumbnail(sample[name], shape) : h("img", { alt: "", src: `data:image/png;base64,${sample[name].b64}` }));
    };
    if (!this.#cells.children.length) {
      fill(this.#cells, this.#model.samples.map(button)).className = "gallery";
    }
    for (const [at, child] of [...this.#cells.children].entries()) {
      child.ariaPressed = String(at) === this.#picker.value;
    }
  }
}
