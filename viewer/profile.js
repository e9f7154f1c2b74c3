// Sums time or bytes by stack over the chosen range and rows, as a tree of functions.
import { COROUTINE_ROW, eachPiece, sheets, stateName, THREAD_ROW } from "./data.js";
import { showBytes, showTime } from "./format.js";
import { foundRows, lineByKey, shownRows } from "./lines.js";
import { frameAt, framesOf } from "./stacks.js";
import { view } from "./state.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */

/**
 * @typedef {object} Branch
 * @property {string} label
 * @property {boolean} isUsers
 * @property {number} self
 * @property {number} total
 * @property {number} estimated the part of `self` that may belong to a caller or a callee
 * @property {Branch | null} parent
 * @property {Map<string, Branch>} children
 */

const SLEEPING_STATES = ["off-cpu-waiting", "off-cpu-futex", "off-cpu-io", "off-cpu-blocked"];

/** The rows to profile, or null for all. */
export function chosenRows() {
  const lines = view.rows.flatMap((key) => lineByKey.get(key) ?? []);
  return lines.length ? new Set(lines.flatMap(shownRows)) : foundRows();
}

/**
 * @param {Branch | null} parent
 * @param {string} label
 * @param {boolean} isUsers
 * @returns {Branch}
 */
function branchOf(parent, label, isUsers) {
  const branch = parent?.children.get(label) ?? {
    label,
    isUsers,
    self: 0,
    total: 0,
    estimated: 0,
    parent,
    children: new Map(),
  };
  parent?.children.set(label, branch);
  return branch;
}

/**
 * @param {Branch} root
 * @param {Sheet} sheet
 * @param {number} stack
 * @param {string} leaf a label to put above the stack, if any
 * @param {number} time
 */
function addStack(root, sheet, stack, leaf, time) {
  let branch = root;
  for (const at of framesOf(sheet, stack).reverse()) {
    const frame = frameAt(sheet, at);
    branch = branchOf(branch, frame.whole, frame.isUsers);
  }
  if (leaf) branch = branchOf(branch, leaf, false);
  branch.self += time;
  for (let at = /** @type {Branch | null} */ (branch); at; at = at.parent) at.total += time;
  return branch;
}

/**
 * @param {Branch} root
 * @param {Sheet} sheet
 * @param {Set<Row> | null} chosen
 */
function addSamples(root, sheet, chosen) {
  const { begin, end } = view.selection ?? view.range;
  const { rows } = sheet;
  const [samples, natives] =
    view.weight === "cpu" ? [sheet.samples, sheet.natives] : [sheet.allocations, []];
  const times = new Float64Array(sheet.stacks.length / 3);
  const estimates = new Float64Array(times.length);
  for (let at = 0; at < samples.length && samples[at] <= end; at += 5) {
    const counts =
      !chosen || chosen.has(rows[samples[at + 1] - 1]) || chosen.has(rows[samples[at + 2] - 1]);
    if (!counts || samples[at] < begin) continue;
    const stack = (view.native && natives[at / 5] >> 1) || samples[at + 3];
    times[stack] += samples[at + 4];
    if (natives[at / 5] & 1) estimates[stack] += samples[at + 4];
  }
  times.forEach((time, stack) => {
    if (time) addStack(root, sheet, stack, "", time).estimated += estimates[stack];
  });
}

/**
 * @param {Branch} root
 * @param {Sheet} sheet
 */
function addLive(root, sheet) {
  for (let at = 0; at < sheet.live.length; at += 2)
    addStack(root, sheet, sheet.live[at], "", sheet.live[at + 1]);
}

/**
 * A coroutine's sleep is also its thread's, so only one kind of row is counted.
 * @param {Sheet} sheet
 * @param {Set<Row> | null} chosen
 */
function rowsToSum(sheet, chosen) {
  const rows = sheet.rows.filter((row) => !chosen || chosen.has(row));
  const threads = rows.filter((row) => row.kind === THREAD_ROW);
  return view.weight === "blocked" && threads.length
    ? threads
    : rows.filter((row) => row.kind === COROUTINE_ROW);
}

/**
 * @param {Branch} root
 * @param {Sheet} sheet
 * @param {Set<Row> | null} chosen
 */
function addStates(root, sheet, chosen) {
  const wanted = view.weight === "blocked" ? SLEEPING_STATES : ["suspended"];
  const times = new Float64Array(sheet.stateOf.length);
  for (const row of rowsToSum(sheet, chosen)) {
    eachPiece(
      row,
      view.selection ?? view.range,
      (piece, time) => (times[sheet.tag[piece]] += time),
    );
  }
  times.forEach((time, tag) => {
    if (!time || !wanted.includes(stateName(sheet, tag))) return;
    const [, stack, call] = sheet.facts.tags[tag - 1];
    addStack(
      root,
      sheet,
      stack,
      call ? `${call}()` : stack ? "" : `(${stateName(sheet, tag)})`,
      time,
    );
  });
}

/**
 * @param {number} time
 * @param {number} estimated a part of it
 */
export const markOf = (time, estimated) => (estimated > time / 5 ? "~" : "");

/** @param {number} amount of the chosen weight */
export const showWeight = (amount) =>
  (["alloc", "live"].includes(view.weight) ? showBytes : showTime)(amount);

export function buildProfile() {
  const add = { cpu: addSamples, alloc: addSamples, live: addLive }[view.weight] ?? addStates;
  const root = branchOf(null, "all", false);
  const chosen = chosenRows();
  for (const sheet of sheets.filter(({ facts }) => facts.run)) {
    add(root, sheet, chosen);
  }
  return root;
}
