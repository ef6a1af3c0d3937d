// The only module that talks to the server. Paths are relative, so a proxy may add a prefix.

const KEY = "whyserve-key";
const RETRIES = 3;
const LONGEST_WAIT_SECONDS = 5;

/** A problem document of the server, or one that the page makes for a bad entry. */
export class Problem extends Error {
  constructor({ title, detail, status = null, errors = [] }) {
    super(detail);
    Object.assign(this, { title, status, errors });
  }
}

export const apiKey = () => sessionStorage.getItem(KEY) ?? "";

export const useKey = (key) => sessionStorage.setItem(KEY, key);

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

export const address = (path) => new URL(path, document.baseURI).href;

export async function json(path, how) {
  return (await send(path, how)).json();
}

/** `body` is a FormData, or a value to send as JSON. */
export async function send(path, { body, method = body ? "POST" : "GET", signal } = {}) {
  const headers = apiKey() ? { Authorization: `Bearer ${apiKey()}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(path, { method, headers, body, signal }).catch(unreachable);
    if (response.ok) return response;
    const wait = Number(response.headers.get("Retry-After") ?? NaN);
    if (!(attempt < RETRIES && wait <= LONGEST_WAIT_SECONDS)) throw await problemOf(response);
    await sleep(wait);
  }
}

function unreachable() {
  const detail = "The request did not get through. Check that whyserve is running.";
  throw new Problem({ title: "No answer from the server", detail });
}

async function problemOf(response) {
  const { status } = response;
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  // A proxy in front of the server answers in its own words.
  const ours = response.headers.get("Content-Type")?.includes("problem+json");
  const detail = `The server answered with status ${status}.`;
  return new Problem(ours ? await response.json() : { title: "The request failed", detail, status });
}
