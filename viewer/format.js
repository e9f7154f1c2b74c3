// Figures for people.

/** @type {[number, string][]} */
const TIME_UNITS = [
  [3.6e12, "h"],
  [6e10, "min"],
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

/** @param {number} value */
function threeDigits(value) {
  return value.toFixed(value >= 99.95 || Number.isInteger(value) ? 0 : value >= 9.995 ? 1 : 2);
}

/** @param {number} ns */
export function showTime(ns) {
  const unit = TIME_UNITS.find(([size]) => ns >= size * (size > 1e9 ? 10 : 0.9995));
  return unit ? `${threeDigits(ns / unit[0])} ${unit[1]}` : "0";
}

/**
 * A moment, with the digits that tell it from one `step` later.
 * @param {number} ns
 * @param {number} step
 */
export function showMoment(ns, step) {
  const [size, unit] = ns + step >= 1e9 || step >= 1e8 ? [1e9, "s"] : [1e6, "ms"];
  const digits = Math.max(Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9), 0);
  return `${(ns / size).toFixed(digits)} ${unit}`;
}

/** @param {number} count */
export function showCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/**
 * Any value of a counter.
 * @param {number} value
 * @param {number} digits that are significant, at most
 */
export function showNumber(value, digits = 15) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4))
    return value.toExponential(digits - 1).replace(/\.?0*e/, "e");
  const notation = size >= 1e5 && digits < 6 ? "compact" : "standard";
  return value.toLocaleString("en-US", { maximumSignificantDigits: digits, notation });
}

/** @param {number} bytes */
export function showBytes(bytes) {
  const power = Math.min(Math.floor(Math.log(Math.max(bytes, 1)) / Math.log(1024)), 3);
  return `${threeDigits(bytes / 1024 ** power)} ${["B", "KB", "MB", "GB"][power]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function showShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent && percent < 0.05 ? "<0.1%" : `${percent.toFixed(percent < 9.95 ? 1 : 0)}%`;
}

/** @param {string} word */
export function quoteForShell(word) {
  return /^[\w./+,=@][\w./+,=@-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
