// Adds up costs as a tree of functions, or as a list of them. When two recordings are compared, the
// first one's costs are kept apart, as `before`.
import { isComparing } from "./costs.js";
import { sheets } from "./data.js";
import { showShare } from "./format.js";
import { hashOf } from "./lanes.js";
import { framesOf, functionAt, lineOfFrame } from "./stacks.js";

/** @typedef {import("./costs.js").Cost} Cost */
/** @typedef {Pick<import("./stacks.js").Callable, "whole" | "name" | "isUsers">} Named */

/**
 * @typedef {object} Sums
 * @property {Named} callable
 * @property {number} self
 * @property {number} total
 * @property {number} estimated the part of `self` that may belong to a caller or a callee
 * @property {{self: number, total: number}} before
 */

/** @typedef {Sums & {parent: Branch | null, children: Map<string, Branch>}} Branch */
/** @typedef {Sums & {lines: Map<number, number>, unsure: number}} Entry `lines` split `self` */

/** @param {string} name */
const remarkNamed = (name) => ({ whole: name, name, isUsers: false });

/**
 * @param {Named} callable
 * @returns {Sums}
 */
export const newSums = (callable) => ({
  callable,
  self: 0,
  total: 0,
  estimated: 0,
  before: { self: 0, total: 0 },
});

/**
 * @param {Sums} sums
 * @param {Cost} cost
 * @param {boolean} isSelf
 */
export function addCost(sums, cost, isSelf) {
  const side = cost.sheet === sheets[0] && isComparing() ? sums.before : sums;
  side.total += cost.amount;
  if (isSelf) side.self += cost.amount;
  if (isSelf && side === sums) sums.estimated += cost.estimated;
}

/**
 * A cost's functions, innermost first.
 * @param {Cost} cost
 * @returns {Named[]}
 */
export function callsOf({ sheet, stack, leaf }) {
  const calls = framesOf(sheet, stack).map((at) => functionAt(sheet, at));
  return leaf || !stack ? [remarkNamed(leaf || "(unknown)"), ...calls] : calls;
}

/**
 * @param {Cost[]} costs
 * @param {boolean} isBottomUp the children of a function are then its callers
 */
export function treeOf(costs, isBottomUp) {
  /** @type {(callable: Named, parent: Branch | null) => Branch} */
  const newBranch = (callable, parent) => ({ ...newSums(callable), parent, children: new Map() });
  const root = newBranch(remarkNamed("all"), null);
  for (const cost of costs) {
    const calls = isBottomUp ? callsOf(cost) : callsOf(cost).reverse();
    let branch = root;
    addCost(root, cost, false);
    calls.forEach((callable, depth) => {
      const child = branch.children.get(callable.whole) ?? newBranch(callable, branch);
      branch.children.set(callable.whole, child);
      addCost((branch = child), cost, depth === (isBottomUp ? 0 : calls.length - 1));
    });
  }
  return root;
}

/**
 * A recursive function counts once in its total.
 * @param {Cost[]} costs
 */
export function entriesOf(costs) {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  for (const cost of costs) {
    const counted = new Set();
    callsOf(cost).forEach((callable, depth) => {
      if (counted.has(callable.whole)) return;
      const entry = entries.get(callable.whole) ?? {
        ...newSums(callable),
        lines: new Map(),
        unsure: 0,
      };
      entries.set(callable.whole, entry);
      counted.add(callable.whole);
      addCost(entry, cost, !depth);
      const line = depth || cost.leaf ? 0 : lineOfFrame(cost.sheet, cost.stack);
      if (line) entry.lines.set(line, (entry.lines.get(line) ?? 0) + cost.amount);
      if (line) entry.unsure += cost.unsure;
    });
  }
  return [...entries.values()];
}

/** @param {string} label a short stand-in for it in the URL */
export const shortKey = (label) => hashOf(label).toString(36);

/**
 * @param {number} before
 * @param {number} after
 */
export function changeWords(before, after) {
  if (!before || !after) return after ? "added" : before ? "removed" : "";
  return `${after < before ? "−" : "+"}${showShare(Math.abs(after - before), before)}`;
}
