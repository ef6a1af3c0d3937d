// Numbers and values as short text for people.

const Z_95 = 1.96;
const MOST_DECIMALS = 6;
const ROUNDING = 1e-13; // of the largest number in sight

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

/** As it would be typed: a year has no comma. */
export const plainNumber = (value) => number(value, 6).replaceAll(",", "");

/** An explanation in which what is only the rounding of floats, such as 2e−16, is 0. */
export function withoutRounding(explanation) {
  const { attributions, prediction, base_value: base, residual } = explanation;
  const size = attributions.reduce((most, { attribution }) => Math.max(most, Math.abs(attribution)), 0);
  const least = ROUNDING * Math.max(size, Math.abs(prediction), Math.abs(base));
  const tidy = (value) => (value !== null && Math.abs(value) < least ? 0 : value);
  const entry = (each) => ({ ...each, attribution: tidy(each.attribution), parts: each.parts?.map(entry) });
  return { ...explanation, base_value: tidy(base), residual: tidy(residual), attributions: attributions.map(entry) };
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

/** Any JSON value, with every digit. */
export function said(value, ofNumber = String) {
  if (value === null || value === undefined) return "missing";
  if (typeof value === "number") return ofNumber(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return value;
  const members = Object.entries(value).map(
    ([name, member]) => (Array.isArray(value) ? "" : `${name}: `) + said(member, ofNumber),
  );
  return members.join(", ");
}

export const briefly = (value) => said(value, plainNumber);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const titled = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export function duration(seconds) {
  return seconds < 1 ? `${number(seconds * 1000, 2)} ms` : `${number(seconds, 2)} s`;
}

const UNITS = {
  log_odds: "log-odds",
  log_probability: "log-probability",
  log_value: "log of the value",
  value: "the model's units",
  uncalibrated: "uncalibrated score",
};

export const unitsName = (units) => UNITS[units] ?? units;

export const moment = (text) => new Date(text).toLocaleString();
