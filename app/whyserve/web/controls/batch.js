// What a batch is given beside its rows: how to read a file, what to carry to its table, and folders.

import { field, folding, h, note } from "../dom.js";
import { current, editSettings } from "../state.js";
import { choiceControl, together } from "./settings.js";

/** By the form field of POST /jobs. */
export const DIALECT_LABELS = {
  separator: "Separator",
  decimal: "Decimal mark",
  date_order: "Date order",
  encoding: "Encoding",
  header_row: "Header line",
  sheet: "Sheet",
  na: "Missing marker",
  text: "Column to keep as text",
};

function textControl(label, key, placeholder, ...extras) {
  const oninput = () => editSettings({ [key]: input.value || undefined });
  const input = h("input", { placeholder, autocomplete: "off", spellcheck: "false", oninput });
  const text = (settings) => String(settings[key] ?? "");
  return {
    element: field(label, input, extras),
    input,
    read: (settings) => (text(settings).trim() ? { [key]: text(settings).trim() } : {}),
    show(settings) {
      if (input.value !== text(settings)) input.value = text(settings);
    },
  };
}

export function keepControl() {
  const about = note("They come back in the wide table, which has one line for each row.");
  const control = textControl("Columns to keep", "keep", "such as account, branch", about);
  function read(settings) {
    const keep = (control.read(settings).keep ?? "")
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean);
    return keep.length ? { keep } : {};
  }
  return { ...control, read };
}

/** Its fields belong to the upload's form, but for `on_error`, which is the request's. */
export function dialectControl(runAgain) {
  const listed = (key, choices) => choiceControl(DIALECT_LABELS[key], key, [[null, "from the file"], ...choices]);
  const typed = (key, placeholder) => textControl(DIALECT_LABELS[key], key, placeholder);
  const controls = {
    separator: listed("separator", [
      [",", "comma"],
      [";", "semicolon"],
      ["tab", "tab"],
      ["|", "|"],
      ["space", "space"],
    ]),
    decimal: listed("decimal", [
      [".", "point"],
      [",", "comma"],
    ]),
    date_order: listed("date_order", [
      ["dmy", "day first"],
      ["mdy", "month first"],
      ["ymd", "year first"],
    ]),
    encoding: typed("encoding", "utf-8"),
    header_row: typed("header_row", "from the file"),
    sheet: typed("sheet", "from the file"),
    na: typed("na", "such as n/a"),
    text: typed("text", "its name"),
    on_error: choiceControl("Bad rows", "on_error", [
      [null, "refuse the file"],
      ["skip", "skip and list them"],
    ]),
  };
  const all = together(...Object.values(controls));
  const element = folding("How to read the file", {}, all.element);
  element.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.matches("input") && runAgain());
  function point(name) {
    element.open = true;
    controls[name].element.querySelector("input, select").focus();
  }
  return { ...all, element, point };
}

/** `submit` takes the request's `source` and `destination`. */
export function foldersControl(submit) {
  const places = [
    textControl("Source", "source", "s3://lake/accounts/"),
    textControl("Destination", "destination", "s3://lake/reasons/"),
  ];
  for (const { input } of places) input.required = true;
  const both = together(...places);
  function onsubmit(event) {
    event.preventDefault();
    submit(both.read(current().settings));
  }
  const about = note(
    "The server reads and writes them itself, under its ",
    h("code", {}, "--data-roots"),
    ", with no limit on rows.",
  );
  const form = h("form", { class: "stack", onsubmit }, both.element, about, h("button", {}, "Run"));
  return { ...both, element: folding("Parquet folders", {}, form) };
}
