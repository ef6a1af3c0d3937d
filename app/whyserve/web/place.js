// The address holds what the page shows, so that a link shows the same. A server never sees it.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function link(changes) {
  const parts = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts)}`;
}

export const go = (changes) => (location.hash = link(changes));

let retry;

/** Change the address with no new entry in the history. Browsers limit how often that may be. */
export function pin(changes) {
  clearTimeout(retry);
  const before = location.hash;
  try {
    history.replaceState(null, "", link(changes));
  } catch {
    retry = setTimeout(() => location.hash === before && pin(changes), 1000);
  }
}

/** An object in the address, which may have been cut short or edited. */
export function unpacked(text) {
  try {
    const value = JSON.parse(text);
    return value instanceof Object && !Array.isArray(value) ? value : null;
  } catch {
    return null;
  }
}
