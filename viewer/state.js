// What the user has chosen to see. It is kept in the URL, so that a link shows the same.
import { extent } from "./data.js";

/** @typedef {{begin: number, end: number}} Range */

// In nanoseconds. It grows when inputs start years apart, so that rounding cannot empty a range.
const SHORTEST_RANGE = Math.max(50, extent.end * Number.EPSILON * 16);
const SAVE_DELAY = 150; // milliseconds; browsers limit how often the URL may change

const DEFAULTS = {
  range: extent,
  selection: /** @type {Range | null} */ (null),
  rows: /** @type {string[]} */ ([]), // the keys of the rows and groups to profile
  flipped: /** @type {string[]} */ ([]), // groups that are not folded as they were at first
  scroll: 0,
  search: "",
  sort: "",
  weight: "cpu",
  table: false,
  native: false,
  theme: "",
  finding: 0,
};

/** @typedef {typeof DEFAULTS} View */

export const view = { ...DEFAULTS };

/** @type {((changed: Set<string>) => void)[]} */
const viewListeners = [];
const pendingChanges = new Set();
let saveTimer = 0;

/** @param {(changed: Set<string>) => void} listener called once a frame, with what has changed */
export function onViewChange(listener) {
  viewListeners.push(listener);
}

/** @param {...string} names of what must be drawn again */
export function invalidate(...names) {
  if (!pendingChanges.size) {
    requestAnimationFrame(() => {
      const changed = new Set(pendingChanges);
      pendingChanges.clear();
      for (const listener of viewListeners) listener(changed);
    });
  }
  for (const name of names) pendingChanges.add(name);
}

/**
 * The nearest range that lies within the data.
 * @param {Range} range
 */
export function within(range) {
  const whole = extent.end - extent.begin;
  const length = Math.round(Math.min(Math.max(range.end - range.begin, SHORTEST_RANGE), whole));
  const begin = Math.round(Math.min(Math.max(range.begin, extent.begin), extent.end - length));
  return { begin, end: begin + length };
}

/** @param {unknown} value */
function asText(value) {
  if (Array.isArray(value)) return value.join(",");
  return value && typeof value === "object" ? Object.values(value).join("-") : String(value);
}

function saveView() {
  const changed = Object.entries(view)
    .map(([name, value]) => [name, asText(value)])
    .filter(([name, text]) => text !== asText(DEFAULTS[/** @type {keyof View} */ (name)]));
  history.replaceState(null, "", `#${new URLSearchParams(changed)}`);
}

/** @param {Partial<View>} changes */
export function changeView(changes) {
  Object.assign(view, changes);
  view.range = within(view.range);
  invalidate(...Object.keys(changes));
  clearTimeout(saveTimer);
  saveTimer = setTimeout(saveView, SAVE_DELAY);
}

/** @param {string | null} text */
function parseRange(text) {
  const [, begin, end] = /^(\d+)-(\d+)$/.exec(text ?? "") ?? [];
  return +end > +begin ? within({ begin: +begin, end: +end }) : null;
}

export function loadView() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const weight = saved.get("weight") ?? "";
  Object.assign(view, {
    range: parseRange(saved.get("range")) ?? extent,
    selection: parseRange(saved.get("selection")),
    rows: saved.get("rows")?.split(",") ?? [],
    flipped: saved.get("flipped")?.split(",") ?? [],
    scroll: Number(saved.get("scroll")) || 0,
    search: saved.get("search") ?? "",
    sort: saved.get("sort") ?? "",
    weight: ["blocked", "suspended", "alloc", "live"].includes(weight) ? weight : "cpu",
    table: saved.get("table") === "true",
    native: saved.get("native") === "true",
    theme: saved.get("theme") ?? "",
    finding: Number(saved.get("finding")) || 0,
  });
  invalidate(...Object.keys(view));
}

/**
 * @param {number} factor above 1 to see more time
 * @param {number} anchor the part of the width that stays in place
 */
export function zoomView(factor, anchor) {
  const length = view.range.end - view.range.begin;
  const wanted = Math.max(length * factor, SHORTEST_RANGE);
  const begin = view.range.begin + (length - wanted) * anchor;
  changeView({ range: { begin, end: begin + wanted } });
}

/**
 * @param {Range} from
 * @param {number} widths to move on by
 */
export function panView(from, widths) {
  const step = (from.end - from.begin) * widths;
  changeView({ range: { begin: from.begin + step, end: from.end + step } });
}

/**
 * @param {string[]} list
 * @param {string} item
 */
export function toggled(list, item) {
  return list.includes(item) ? list.filter((other) => other !== item) : [...list, item];
}
