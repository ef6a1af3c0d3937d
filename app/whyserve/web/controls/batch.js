// What a batch carries to its table, and the folders that a server reads and writes.

import { field, folding, h, note } from "../dom.js";

const typed = (placeholder) => h("input", { placeholder, autocomplete: "off", spellcheck: "false" });

export function keepControl() {
  const names = typed("such as account, branch");
  return {
    element: field("Columns to keep", names, note("They come back in the wide table, which has one line for each row.")),
    read() {
      const keep = names.value.split(",").map((name) => name.trim()).filter(Boolean);
      return keep.length ? { keep } : {};
    },
  };
}

/** `submit` takes the request's `source` and `destination`. */
export function foldersControl(submit) {
  const [source, destination] = [typed("s3://lake/accounts/"), typed("s3://lake/reasons/")];
  source.required = destination.required = true;
  function onsubmit(event) {
    event.preventDefault();
    submit({ source: source.value.trim(), destination: destination.value.trim() });
  }
  const about = note("The server reads and writes them itself, under its ", h("code", {}, "--data-roots"), ", with no limit on rows.");
  const form = h("form", { class: "stack", onsubmit }, field("Source", source), field("Destination", destination), about, h("button", {}, "Run"));
  return folding("Parquet folders", {}, form);
}
