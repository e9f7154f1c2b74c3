// Time or bytes by stack, for a range and some rows. Every profile on the page is made of these.
import { COROUTINE_ROW, extent, sheets, stateName } from "./data.js";
import { showBytes, showCount, showTime } from "./format.js";
import { lineByKey } from "./lines.js";
import { allocationCosts, cpuCosts } from "./samples.js";
import { view } from "./state.js";
import { coverOf, eachOwnPiece } from "./times.js";
import { stateLabel } from "./words.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {{range: Range, rows: Set<Row> | null}} Scope null stands for all rows */

/**
 * @typedef {object} Cost
 * @property {Sheet} sheet
 * @property {number} stack
 * @property {string} leaf a label to put above the stack, if any
 * @property {number} amount
 * @property {number} estimated the part that may belong to a caller or a callee
 * @property {number} unsure the part that may belong to another line
 */

/**
 * @typedef {object} Costs
 * @property {Cost[]} list
 * @property {number} samples on which they rest; Infinity if they were measured
 * @property {number} guessed the part of their sum that comes from merged states
 */

export const SLEEPING_STATES = [
  "off-cpu-waiting",
  "off-cpu-futex",
  "off-cpu-io",
  "off-cpu-blocked",
];
const FEW_SAMPLES = 50;

export const recordings = () => sheets.filter(({ facts }) => facts.run);

export const canCompare = () => sheets.length === 2 && Boolean(sheets[0].facts.counterparts);
export const isComparing = () => view.compare && canCompare();

/** The rows to profile, or null for all. */
export function chosenRows() {
  const lines = view.rows.flatMap((key) => lineByKey.get(key) ?? []);
  return lines.length ? new Set(lines.flatMap((line) => line.rows)) : null;
}

/** @returns {Scope} two recordings share no range and no row, so they are compared whole */
export function chosenScope() {
  return isComparing()
    ? { range: extent, rows: null }
    : { range: view.selection ?? view.range, rows: chosenRows() };
}

/** The chosen range and rows. */
export function scopeWords() {
  const count = chosenRows()?.size;
  const whose = count === undefined ? "all rows" : `${showCount(count)} row${count > 1 ? "s" : ""}`;
  return `${view.selection ? "in the selection" : "in view"}, ${whose}`;
}

/** @param {string} weight */
export const isInBytes = (weight) => weight === "alloc" || weight === "live";

/** @param {number} amount */
export const showWeight = (amount, weight = view.weight) =>
  (isInBytes(weight) ? showBytes : showTime)(amount);

/**
 * @param {number} time
 * @param {number} estimated a part of it
 */
export const markOf = (time, estimated) => (estimated > time / 5 ? "~" : "");

/** @param {number} samples */
export function fewSamplesWords(samples) {
  if (samples >= FEW_SAMPLES) return "";
  return samples ? `only ${samples} sample${samples > 1 ? "s" : ""}` : "no samples";
}

/** @param {Cost[]} list */
export const sumOfCosts = (list) => list.reduce((sum, cost) => sum + cost.amount, 0);

/**
 * @param {Sheet} sheet
 * @param {Row[]} rows
 * @param {Range} range
 * @param {string[]} states
 * @returns {Costs}
 */
export function stateCosts(sheet, rows, range, states) {
  const { begin, end, tag, mixed, stateOf, facts } = sheet;
  const cover = coverOf(sheet, rows);
  const isWanted = [false, ...facts.tags.map((_, at) => states.includes(stateName(sheet, at + 1)))];
  const times = new Float64Array(isWanted.length);
  let guessed = 0;
  // A thread is never suspended, and has every other state of the coroutines that it runs.
  const isSuspended = states.includes("suspended");
  const counted = rows.filter(({ kind, process }) =>
    kind === COROUTINE_ROW ? isSuspended || !cover.get(process)?.isWhole : !isSuspended,
  );
  for (const row of counted) {
    eachOwnPiece(row, range, isSuspended ? new Map() : cover, (piece, time) => {
      if (!isWanted[tag[piece]]) return;
      times[tag[piece]] += time;
      if (mixed[piece] && (begin[piece] < range.begin || end[piece] > range.end)) guessed += time;
    });
  }
  const list = facts.tags.flatMap(([, stack, call], at) => {
    const amount = times[at + 1];
    if (!amount) return [];
    const leaf = call ? `${call}()` : stack ? "" : `(${stateLabel(sheet, stateOf[at + 1])})`;
    return [{ sheet, stack, leaf, amount, estimated: 0, unsure: 0 }];
  });
  return { list, samples: Infinity, guessed };
}

/**
 * @param {Sheet} sheet
 * @returns {Costs}
 */
function liveCosts(sheet) {
  const list = [];
  for (let at = 0; at < sheet.live.length; at += 2) {
    const [stack, amount] = sheet.live.slice(at, at + 2);
    list.push({ sheet, stack, leaf: "", amount, estimated: 0, unsure: 0 });
  }
  return { list, samples: Infinity, guessed: 0 };
}

/**
 * @param {Sheet} sheet
 * @param {string} weight
 * @param {Scope} scope
 * @returns {Costs}
 */
export function costsIn(sheet, weight, { range, rows: chosen }, withNative = false) {
  const rows = chosen ? sheet.rows.filter((row) => chosen.has(row)) : sheet.rows;
  if (weight === "cpu") return cpuCosts(sheet, rows, range, withNative);
  if (weight === "alloc") return allocationCosts(sheet, rows, range);
  if (weight === "live") return liveCosts(sheet);
  return stateCosts(sheet, rows, range, weight === "blocked" ? SLEEPING_STATES : ["suspended"]);
}

/**
 * Of all recordings, for what the user has chosen.
 * @param {string} weight
 * @returns {Costs}
 */
export function chosenCosts(weight) {
  const scope = chosenScope();
  const each = recordings().map((sheet) => costsIn(sheet, weight, scope, view.native));
  const counts = each.map(({ samples }) => samples);
  return {
    list: each.flatMap(({ list }) => list),
    samples: isComparing() ? Math.min(...counts) : counts.reduce((sum, count) => sum + count, 0),
    guessed: each.reduce((sum, { guessed }) => sum + guessed, 0),
  };
}
