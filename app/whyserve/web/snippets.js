// A request as a command or a program to copy. Neither ever holds the key itself.

import { address, apiKey } from "./api.js";
import { fill, folding, h } from "./dom.js";

const LINE = 80;
const PYTHON_WORDS = { true: "True", false: "False", null: "None" };

const shellWord = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/** A JSON value as JSON or as Python, on one line where that fits. */
function literal(value, words, indent = "") {
  if (value === null || typeof value === "boolean") return words[value] ?? String(value);
  if (typeof value !== "object") return JSON.stringify(value);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const inner = `${indent}    `;
  const parts = Object.entries(value).map(
    ([name, member]) => (open === "{" ? `${JSON.stringify(name)}: ` : "") + literal(member, words, inner),
  );
  const line = open + parts.join(", ") + close;
  const numbers = open === "[" && typeof value[0] === "number";
  if (numbers || line.length + indent.length <= LINE) return line;
  return `${open}\n${parts.map((part) => inner + part).join(",\n")}\n${indent}${close}`;
}

function curl(path, request, upload) {
  const key = apiKey() ? ['-H "Authorization: Bearer $WHYSERVE_API_KEY"'] : [];
  const body = shellWord(literal(request, {}));
  const parts = upload
    ? [
        `-F ${shellWord(`file=@"${upload.name.replace(/["\\]/g, "\\$&")}"`)}`,
        ...upload.fields.map(([name, value]) => `--form-string ${shellWord(`${name}=${value}`)}`),
        `--form-string request=${body}`,
      ]
    : ["-H 'Content-Type: application/json'", `-d ${body}`];
  return [`curl ${shellWord(address(path))}`, ...key, ...parts].join(" \\\n  ");
}

function python(path, { model_id, instances, ...fields }) {
  const written = (value) => literal(value, PYTHON_WORDS, "    ");
  const parts = [model_id, ...(instances ? [instances] : [])].map(written);
  parts.push(...Object.entries(fields).map(([name, value]) => `${name}=${written(value)}`));
  return [
    "from whyserve import Client",
    "",
    `client = Client(${JSON.stringify(address(".").slice(0, -1))})${apiKey() ? "  # reads WHYSERVE_API_KEY" : ""}`,
    `result = client.${path}(`,
    ...parts.map((part) => `    ${part},`),
    ")",
    path === "compare" ? "print(result)" : "print(result.to_frame())",
  ].join("\n");
}

/** `request` gives the request as the controls have it now, which may be ahead of the result.
 * `upload` is a job's file, as its `name` and the other form `fields`. */
export function snippets(path, request, upload) {
  const code = h("pre", { tabindex: 0, "aria-label": "The request" });
  const status = h("span", { class: "note", role: "status" });
  const writers = Object.entries(path === "jobs" ? { curl } : { curl, Python: python });
  function written(write) {
    try {
      return write(path, request(), upload);
    } catch {
      return null; // an entry is mistyped
    }
  }
  async function copy(name, text) {
    if (!text) return fill(status, "Mend the entries first.");
    fill(code, text);
    try {
      await navigator.clipboard.writeText(text);
      fill(status, `Copied as ${name}.`);
    } catch {
      // Browsers give the clipboard only to HTTPS and localhost.
      getSelection().selectAllChildren(code);
      fill(status, "Selected: press Ctrl+C or ⌘C.");
    }
  }
  const buttons = writers.map(([name, write]) => h("button", { onclick: () => copy(name, written(write)) }, `Copy as ${name}`));
  return folding("Request", {}, h("div", { class: "buttons" }, buttons, status), fill(code, written(curl)));
}
