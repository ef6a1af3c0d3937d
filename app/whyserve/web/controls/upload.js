// A place to drop a data file, and what may be said of how to read it.

import { field, fill, folding, h, note, select } from "../dom.js";

const FROM_THE_FILE = ["", "from the file"];
const LABELS = {
  separator: "Separator",
  decimal: "Decimal mark",
  date_order: "Date order",
  encoding: "Encoding",
  header_row: "Header line",
  sheet: "Sheet",
  na: "Missing marker",
  text: "Column to keep as text",
};

/** `submit` takes the file, the form fields that go with it, and more fields of the request. */
export function uploadControl(submit) {
  const typed = (placeholder) => h("input", { placeholder, autocomplete: "off" });
  const dialect = {
    separator: select([FROM_THE_FILE, [",", "comma"], [";", "semicolon"], "tab", "|", "space"]),
    decimal: select([FROM_THE_FILE, [".", "point"], [",", "comma"]]),
    date_order: select([FROM_THE_FILE, "dmy", "mdy", "ymd"]),
    encoding: typed("utf-8"),
    header_row: typed("from the file"),
    sheet: typed("from the file"),
    na: typed("such as n/a"),
    text: typed("its name"),
  };
  const skip = h("input", { type: "checkbox" });
  const name = h("b", {}, "Drop a file here");
  const again = h("button", { hidden: true, onclick: () => take(file) }, "Run again");
  const picker = h("input", {
    type: "file",
    hidden: true,
    onchange() {
      take(picker.files[0]);
      picker.value = ""; // so that the same file can be chosen again once it is mended
    },
  });
  const onError = () => (skip.checked ? { on_error: "skip" } : {});
  let file;
  function take(given) {
    if (!given) return;
    file = given;
    fill(name, file.name);
    again.hidden = false;
    const fields = Object.entries(dialect).map(([key, { value }]) => [key, value.trim()]);
    submit(file, fields.filter(([, value]) => value), onError());
  }
  function drag(event) {
    element.classList.toggle("over", event.type === "dragover"); // the page itself takes the file
  }
  const choose = h("button", { class: "primary", onclick: () => picker.click() }, "Choose a file");
  const element = h(
    "div",
    { class: "dropzone", ondragover: drag, ondragleave: drag, ondrop: drag },
    name,
    note("CSV, Parquet, JSON Lines or xlsx. It runs as a job on the server."),
    h("div", { class: "buttons" }, choose, again, picker),
  );
  const fields = Object.entries(dialect).map(([key, control]) => field(LABELS[key], control));
  const options = folding("How to read the file", {}, fields, h("div", { class: "checks" }, h("label", {}, skip, "Skip bad rows, and list them")));
  options.addEventListener("keydown", ({ key }) => key === "Enter" && document.activeElement.matches("input") && take(file));
  return {
    element,
    options,
    take,
    onError,
    labels: LABELS,
    choose: () => picker.click(),
    point(name) {
      options.open = true;
      dialect[name].focus();
    },
    skipBadRows() {
      skip.checked = true;
      take(file);
    },
  };
}
