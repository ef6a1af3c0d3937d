// Why a file was refused, in the page's own words, with the controls that mend it.

import { h, note } from "../dom.js";
import { counted } from "../wording.js";

const FAULTS_SHOWN = 8;
const FAULTS_SENT = 20; // the server stops looking after so many
const FLAG = /--(separator|decimal|date-order|encoding|header-row|sheet|na|text)\b/g;
const ABSENT = "this column is absent; ";

export function fileProblem({ message, errors }, upload) {
  const faults = errors.length ? errors : [{ loc: [], message }];
  const absent = faults.filter(({ message }) => message.startsWith(ABSENT));
  const fields = new Set(faults.flatMap(({ message }) => [...message.matchAll(FLAG)].map(([, flag]) => flag.replace("-", "_"))));
  const isOfRows = !absent.length && faults.every(({ loc }) => loc.some(Number.isInteger));
  const count = (faults.length < FAULTS_SENT ? "" : "at least ") + counted(faults.length, absent.length ? "column" : "fault");
  return h(
    "div",
    { class: "card problem", role: "alert" },
    h("h2", {}, absent.length ? `The file lacks ${count}` : `The file has ${count}`),
    faults.length > FAULTS_SHOWN && note(`The first ${FAULTS_SHOWN}:`),
    faults.slice(0, FAULTS_SHOWN).map(line),
    h(
      "div",
      { class: "buttons" },
      [...fields].map((name) => h("button", { onclick: () => upload.point(name) }, `Set “${upload.labels[name]}”`)),
      isOfRows && h("button", { onclick: upload.skipBadRows }, "Skip bad rows"),
      h("button", { onclick: upload.choose }, "Choose another file"),
    ),
  );

  function line({ loc, message }) {
    const where = loc.filter((part) => part !== "instances" && part !== "file").map((part) => (Number.isInteger(part) ? `row ${part}` : part));
    const words = message
      .replace(`${ABSENT}send null if the value is missing`, "add this column; its cells may be empty")
      .replace(ABSENT, "")
      .replace(/\bpass (?=--)/g, "set ")
      .replace(FLAG, (_, flag) => `“${upload.labels[flag.replace("-", "_")]}”`)
      .replace(/\bnull\b/g, "an empty cell")
      .replaceAll("`", "");
    return h("p", {}, where.length ? [h("code", {}, where.join(", ")), " ", words] : words);
  }
}
