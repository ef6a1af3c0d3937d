// Numbers and values as short text for people.

const Z_95 = 1.96;
const MOST_DECIMALS = 6;

export function number(value, digits = 4, signDisplay = "negative") {
  const size = Math.abs(value);
  const extreme = size !== 0 && (size < 1e-4 || size >= 1e15);
  const whole = extreme ? 0 : Math.trunc(size).toString().length;
  const text = value.toLocaleString("en", {
    maximumSignificantDigits: Math.max(digits, whole),
    notation: extreme ? "scientific" : "standard",
    signDisplay,
  });
  return text.toLowerCase().replaceAll("-", "−");
}

/** Half the width of the 95% interval. An error that is only the rounding of floats has none. */
export const interval = (value, stderr) => (stderr >= Math.max(1e-9 * Math.abs(value), 1e-11) ? Z_95 * stderr : 0);

export function withError(value, stderr, signDisplay = "exceptZero") {
  const error = interval(value, stderr);
  if (!error) return number(value, 3, signDisplay);
  const decimals = Math.max(1 - Math.floor(Math.log10(error)), 0);
  if (decimals > MOST_DECIMALS) return `${number(value, 4, signDisplay)} ± ${number(error, 2)}`;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const text = `${value.toLocaleString("en", { ...digits, signDisplay })} ± ${error.toLocaleString("en", digits)}`;
  return text.replace("-", "−");
}

export function said(value) {
  if (value === null) return "missing";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(said).join(", ");
  if (typeof value === "object") {
    return Object.entries(value).map(([name, member]) => `${name}: ${said(member)}`).join(", ");
  }
  return String(value);
}

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const titled = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export function duration(seconds) {
  return seconds < 1 ? `${number(seconds * 1000, 2)} ms` : `${number(seconds, 2)} s`;
}

const UNITS = { log_odds: "log-odds", value: "the model's own units" };

export const unitsName = (units) => UNITS[units] ?? units;

export const moment = (text) => new Date(text).toLocaleString();
