// All that the user has chosen or typed, in one object. Controls change it through `edit` and `go`,
// and hold nothing themselves. The page, its requests and its address are each derived from it.
//
//   model, version, view   what is on show
//   row, against           a row as an object, in which a mistyped number is the text that was typed;
//                          or the text of JSON that doesn't parse; or the place of a sample
//   was                    the values that a plan replaced, by column
//   settings               the view's request fields, with those of the other views in `kept`
//   job, upload            the job on show, and the last file that was sent
//   record, find, pages    the decision on show, the id searched for, and where each later page starts
//
// The address holds most of it, so that a link shows the same page. A server never sees that part.

import { h } from "./dom.js";

const TEXTS = ["model", "version", "view", "job", "record", "find"];
const VALUES = ["row", "against", "was", "pages"];
const LONGEST_IN_ADDRESS = 20_000;

/** Stands in the address for a row that is too long for it. */
export const TOO_LONG = "own";

export const isObject = (value) => value instanceof Object && !Array.isArray(value);

export const same = (one, other) => one === other || JSON.stringify(one) === JSON.stringify(other);

let state = fromAddress({});
let listener;
let retry;

export const current = () => state;

/** Calls `render` now, and after each change. */
export function watch(render) {
  listener = render;
  addEventListener("hashchange", () => {
    clearTimeout(retry);
    state = fromAddress(state);
    render();
  });
  render();
}

/** A change within a page, which makes no entry in the history. */
export const edit = (changes) => commit(changes, "replaceState");

/** A step that the browser's Back undoes. */
export const go = (changes) => commit(changes, "pushState");

export const editSettings = (changes) => edit({ settings: { ...state.settings, ...changes } });

export const hrefOf = (changes) => addressOf(changed(state, changes));

/** A link that makes `changes`. It opens in a new tab too, as far as an address can hold them. */
export function link(changes, text, then) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    then?.();
  }
  return h("a", { href: hrefOf(changes), onclick }, text);
}

function changed(from, changes) {
  const isOtherModel = from.model && changes.model && changes.model !== from.model;
  const base = isOtherModel ? { view: from.view, settings: {} } : from;
  if (!base.view || !changes.view || changes.view === base.view) return { ...base, ...changes };
  const kept = { ...base.kept, [base.view]: base.settings };
  return { ...base, kept, settings: kept[changes.view] ?? {}, ...changes };
}

function commit(changes, how) {
  state = changed(state, changes);
  writeAddress(how);
  listener();
}

/** Browsers limit how often this may be done. Some throw, and others pass over it. */
function writeAddress(how) {
  const wanted = addressOf(state);
  clearTimeout(retry);
  try {
    history[how](null, "", wanted);
  } catch {}
  if (location.hash !== wanted) retry = setTimeout(writeAddress, 1000, how);
}

function addressOf(from) {
  const packed = (value) => {
    const text = value === null || value === undefined ? "" : JSON.stringify(value);
    return text.length > LONGEST_IN_ADDRESS || value === TOO_LONG ? TOO_LONG : text;
  };
  const parts = [
    ...TEXTS.map((name) => [name, from[name]]),
    ...VALUES.map((name) => [name, packed(from[name])]),
    ["with", same(from.settings, {}) ? null : JSON.stringify(from.settings)],
  ];
  return `#${new URLSearchParams(parts.filter(([, text]) => text))}`;
}

/** The address may have been cut short or edited. What it can't hold is kept from `before`. */
function fromAddress(before) {
  const given = new URLSearchParams(location.hash.slice(1));
  const texts = Object.fromEntries(TEXTS.map((name) => [name, given.get(name)]));
  const base = changed(texts.model === before.model ? before : {}, { view: texts.view });
  const values = VALUES.map((name) => {
    const value = parsed(given.get(name));
    return [name, same(value, base[name]) || (value === TOO_LONG && base[name]) ? base[name] : value];
  });
  const settings = parsed(given.get("with"));
  const job = texts.job ?? base.job; // an earlier entry doesn't know of a job that began since
  return { ...base, ...texts, ...Object.fromEntries(values), job, settings: isObject(settings) ? settings : {} };
}

/** JSON, or else the text itself. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
