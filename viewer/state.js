// What the user has chosen to see. It is kept in the URL, so that a link shows the same, and
// each step is an entry of the browser's history, so that Back undoes it.
import { extent } from "./data.js";
import { WEIGHT_WORDS } from "./words.js";

/** @typedef {{begin: number, end: number}} Range */

// In nanoseconds. It grows when inputs start years apart, so that rounding cannot empty a range.
const SHORTEST_RANGE = Math.max(50, extent.end * Number.EPSILON * 16);
const SAVE_DELAY = 150; // milliseconds; browsers limit how often the URL may change

// A new member needs only a line here: the type of its default says how the URL holds it.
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
  tracks: "", // as there is room, unless it is set
  side: true, // the side panel is shown
  sideWidth: 0, // in pixels, if the user has set it
  finding: 0,
  kept: /** @type {string[]} */ ([]), // the place whose details the side panel has; see kept.js
  source: "", // the function that it shows instead
  line: 0, // and the line to mark there
  tree: "", // the profile is a call tree, in this direction
  zoom: /** @type {string[]} */ ([]), // the path to the flame graph's widest function
  compare: false,
  panel: "", // the tab, once one is chosen
  filter: "",
  orders: /** @type {string[]} */ ([]), // of tables; see grid.js
  folds: /** @type {string[]} */ ([]), // rows of tables that are not folded as they were at first
  request: /** @type {string[]} */ ([]), // the task and the start of the one with a waterfall
  gauges: /** @type {string[]} */ ([]), // counters that have gained or lost their track
};

/** @type {Record<string, string[]>} the members that can have only some values */
const CHOICES = {
  weight: Object.keys(WEIGHT_WORDS),
  theme: ["light", "dark"],
  tracks: ["open", "folded"],
  tree: ["down", "up"],
};

/** Back leaves these as they are. */
const PREFERENCES = ["theme", "tracks", "side", "sideWidth"];

/** These choose what kind of thing is shown, and hide no part of it. */
const MODES = ["weight", "table", "native", "tree", "compare", "panel", "gauges"];

/** A change of only these is no step. */
const MINOR = [...PREFERENCES, "scroll"];

/** @typedef {typeof DEFAULTS} View */

export const view = { ...DEFAULTS };

/** @type {((changed: Set<string>) => void)[]} */
const viewListeners = [];
const pendingChanges = new Set();
let saveTimer = 0;
let hasUnsavedStep = false;
/** @type {unknown} */
let lastGesture;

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
  if (Array.isArray(value))
    return value.map((item) => item.replace(/[%,]/g, encodeURIComponent)).join(",");
  return value && typeof value === "object" ? Object.values(value).join("-") : String(value);
}

/**
 * @param {string} text
 * @param {unknown} usual the member's default, which also stands in for a bad text
 */
function fromText(text, usual) {
  if (Array.isArray(usual))
    return text.split(",").map((item) => item.replace(/%25|%2C/g, decodeURIComponent));
  if (typeof usual === "string") return text;
  if (typeof usual === "boolean") return text === "true";
  if (typeof usual === "number") return Number.isFinite(+text) ? Math.trunc(+text) : usual;
  const [, begin, end] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  return +end > +begin ? within({ begin: +begin, end: +end }) : usual;
}

function saveView() {
  const changed = Object.entries(view)
    .map(([name, value]) => [name, asText(value)])
    .filter(([name, text]) => text !== asText(DEFAULTS[/** @type {keyof View} */ (name)]));
  const hash = `#${new URLSearchParams(changed)}`;
  const isStep = hasUnsavedStep && hash !== (location.hash || "#");
  history[isStep ? "pushState" : "replaceState"]("saved", "", hash);
  hasUnsavedStep = false;
}

/**
 * Changes the view for the page's own reasons, which Back does not undo.
 * @param {Partial<View>} changes
 */
export function adjustView(changes) {
  Object.assign(view, changes);
  view.range = within(view.range);
  invalidate(...Object.keys(changes));
  clearTimeout(saveTimer);
  saveTimer = setTimeout(saveView, SAVE_DELAY);
}

/**
 * Takes a step that Back undoes. Changes that come at once are one step.
 * @param {Partial<View>} changes
 * @param {unknown} [gesture] changes in a row with the same one are one step too, as in a drag
 */
export function changeView(changes, gesture) {
  if (Object.keys(changes).some((name) => !MINOR.includes(name))) {
    hasUnsavedStep ||= gesture === undefined || gesture !== lastGesture;
    lastGesture = gesture;
  }
  adjustView(changes);
}

/** Clears all that narrows or rearranges what is shown. */
export function resetView() {
  const kept = [...PREFERENCES, ...MODES];
  changeView(Object.fromEntries(Object.entries(DEFAULTS).filter(([name]) => !kept.includes(name))));
}

/** @param {string[]} kept the members to leave as they are */
function loadView(kept) {
  const saved = new URLSearchParams(location.hash.slice(1));
  const members = Object.entries(DEFAULTS).filter(([name]) => !kept.includes(name));
  const values = members.map(([name, usual]) => {
    const text = saved.get(name);
    const isUsable = text !== null && (CHOICES[name]?.includes(text) ?? true);
    return [name, isUsable ? fromText(text, usual) : usual];
  });
  [hasUnsavedStep, lastGesture] = [false, undefined];
  adjustView(Object.fromEntries(values));
  invalidate(...kept);
}

/** Shows what the URL says, now and whenever it changes. One that was typed sets preferences too. */
export function followUrl() {
  addEventListener("popstate", ({ state }) => loadView(state ? PREFERENCES : []));
  loadView([]);
}

/**
 * @param {number} factor above 1 to see more time
 * @param {number} anchor the part of the width that stays in place
 */
export function zoomView(factor, anchor) {
  const length = view.range.end - view.range.begin;
  const wanted = Math.max(length * factor, SHORTEST_RANGE);
  const begin = view.range.begin + (length - wanted) * anchor;
  changeView({ range: { begin, end: begin + wanted } }, "move");
}

/**
 * @param {Range} from
 * @param {number} widths to move on by
 */
export function panView(from, widths) {
  const step = (from.end - from.begin) * widths;
  changeView({ range: { begin: from.begin + step, end: from.end + step } }, "move");
}

/**
 * @param {string[]} list
 * @param {string} item
 */
export function toggled(list, item) {
  return list.includes(item) ? list.filter((other) => other !== item) : [...list, item];
}
