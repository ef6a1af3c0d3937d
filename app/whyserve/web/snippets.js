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

function curl(path, request, { upload }) {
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

// pandas leaves out the columns that a terminal has no room for, so each program names a few.
const COLUMNS = {
  counterfactuals: ["feature", "from", "to", "plan_prediction", "cost"],
  rules: ["precision", "precision_low", "coverage", "text"],
  interactions: ["feature", "other_feature", "attribution"],
  cohorts: ["cohort", "feature", "importance"],
  effects: ["feature", "value", "output", "effect"],
  performance: ["by", "value", "metric", "estimate"],
  disparities: ["attribute", "value", "metric", "feature", "estimate"],
  explanations: ["feature", "value", "attribution", "prediction"],
};

/** The lines that print the numbers which the page shows. */
function printing(result) {
  const each = (name, list, ...fields) => [
    `for ${name} in ${list}:`,
    `    print(${fields.map((field) => `${name}["${field}"]`).join(", ")})`,
  ];
  if (result.changes) return each("change", "result.changes", "instance", "predictions", "decisions");
  if (result.methods) {
    const attributions = each("entry", 'method["explanations"][0]["attributions"]', "feature", "attribution");
    return [
      'for method in result["methods"]:',
      '    print(method["label"], "has a deletion area of", method["deletion"]["area"])',
      ...attributions.map((line) => `    ${line}`),
    ];
  }
  if (result.importances.length && !result.cohorts)
    return each("entry", "result.importances", "feature", "output", "importance");
  const columns = COLUMNS[Object.keys(COLUMNS).find((section) => result[section])];
  return ["table = result.to_frame()", `print(table[${literal(columns, {})}].to_string(index=False))`];
}

function python(path, { model_id, instances, ...fields }, { result }) {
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
    ...printing(result),
  ].join("\n");
}

/** `about` has the request's `result`, or a job's `upload`: its file's `name`, and the other form `fields`. */
export function snippets(path, request, about) {
  const code = h("pre", { tabindex: 0, "aria-label": "The request" });
  const status = h("span", { class: "note", role: "status" });
  const writers = Object.entries(path === "jobs" ? { curl } : { curl, Python: python });
  const written = (write) => write(path, request, about);
  async function copy(name, text) {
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
  const buttons = writers.map(([name, write]) =>
    h("button", { "data-acts": true, onclick: () => copy(name, written(write)) }, `Copy as ${name}`),
  );
  return folding("Request", {}, h("div", { class: "buttons" }, buttons, status), fill(code, written(curl)));
}
