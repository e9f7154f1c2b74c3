// The table of functions, and the call tree.
import { isComparing, markOf, showWeight } from "./costs.js";
import { byId, make, withBar } from "./dom.js";
import { showShare } from "./format.js";
import { drawGrid, figureColumn, searchText, searchTree } from "./grid.js";
import { changeWords, entriesOf, treeOf } from "./profile.js";
import { functionLabel, openSource } from "./stacks.js";
import { view } from "./state.js";
import { termMeaning } from "./words.js";

/** @typedef {import("./costs.js").Cost} Cost */
/** @typedef {import("./profile.js").Sums} Sums */
/** @typedef {import("./profile.js").Branch} Branch */
/** @typedef {import("./grid.js").Column<Sums>} SumsColumn */

const OPEN_SHARE = 0.1; // a branch with so much of the whole starts open

/** @param {string} title @returns {SumsColumn} */
export const nameColumn = (title) => ({
  title,
  meaning: "The place beside a name is where the function is defined.",
  value: ({ callable }) => callable.whole,
  cells({ callable }) {
    const label = functionLabel(callable);
    label.title = termMeaning(callable.whole) || label.title;
    return [make("td", label)];
  },
});

/**
 * @param {string} title
 * @param {"self" | "total"} part
 * @param {number} whole
 * @returns {SumsColumn}
 */
export const amountColumn = (title, part, whole) => ({
  title,
  span: 2,
  value: (sums) => sums[part],
  cells: (sums) => [
    make("td", sums[part] ? markOf(sums[part], sums.estimated) + showWeight(sums[part]) : "–"),
    withBar(make("td.faint", sums[part] ? showShare(sums[part], whole) : ""), sums[part] / whole),
  ],
});

/** @param {number} change */
export const showChange = (change) =>
  `${change > 0 ? "+" : change < 0 ? "−" : ""}${showWeight(Math.abs(change))}`;

/**
 * @param {string} title
 * @param {"self" | "total"} part
 * @returns {SumsColumn}
 */
export const changeColumn = (title, part) => ({
  title,
  meaning: "From the first recording to the second. It sorts by size, whether gain or loss.",
  span: 2,
  value: (sums) => Math.abs(sums[part] - sums.before[part]),
  cells({ before, [part]: after }) {
    const name = after > before[part] ? "td.costlier" : after < before[part] ? "td.cheaper" : "td";
    return [
      make(name, showChange(after - before[part])),
      make("td.faint", changeWords(before[part], after)),
    ];
  },
});

/**
 * @param {number} whole
 * @returns {SumsColumn[]}
 */
function sumsColumns(whole) {
  if (!isComparing())
    return [amountColumn("Self", "self", whole), amountColumn("With callees", "total", whole)];
  /** @param {number} amount */
  const show = (amount) => (amount ? showWeight(amount) : "–");
  return [
    figureColumn("Self before", (/** @type {Sums} */ sums) => sums.before.self, show),
    figureColumn("Self after", (/** @type {Sums} */ sums) => sums.self, show),
    changeColumn("Change", "self"),
    changeColumn("With callees", "total"),
  ];
}

/** @param {import("./profile.js").Entry} entry its line with most, and how much that is */
const hottestLine = ({ lines }) =>
  [...lines].reduce((most, line) => (line[1] > most[1] ? line : most), [0, 0]);

/** @type {import("./grid.js").Column<import("./profile.js").Entry>} */
const HOTTEST_COLUMN = {
  title: "Hottest line",
  meaning: "The line that has most of the function's own cost.",
  value: (entry) => hottestLine(entry)[1],
  cells(entry) {
    const [line, amount] = hottestLine(entry);
    const text = `line ${markOf(entry.self, entry.unsure)}${line}, ${showWeight(amount)}`;
    return [make("td", line ? text : "")];
  },
};

/** What makes a table's row lead to its function's source. */
export const FUNCTION_ROWS = {
  /** @param {Sums} sums */
  keyOf: ({ callable }) => callable.whole,
  /** @param {Sums} sums */
  choose: ({ callable }) => openSource(callable.whole),
  /** @param {Sums} sums */
  isChosen: ({ callable }) => callable.whole === view.source,
};

const whenNoFunction = () => (searchText() ? "No function matches the search." : "There is none.");

/**
 * @param {Cost[]} costs
 * @param {number} whole
 */
export function drawTable(costs, whole) {
  const text = searchText();
  drawGrid(byId("functions"), {
    ...FUNCTION_ROWS,
    name: "functions",
    columns: [
      nameColumn("Function"),
      ...(isComparing() || !["cpu", "alloc", "live"].includes(view.weight) ? [] : [HOTTEST_COLUMN]),
      ...sumsColumns(whole),
    ],
    order: isComparing() ? "Change" : "Self",
    items: entriesOf(costs).filter(({ callable }) => callable.whole.toLowerCase().includes(text)),
    whenEmpty: whenNoFunction(),
  });
}

/**
 * @param {Cost[]} costs
 * @param {boolean} isBottomUp
 */
export function drawCallTree(costs, isBottomUp) {
  const root = treeOf(costs, isBottomUp);
  const { childrenOf, leadsToMatch } = searchTree(
    root,
    (branch) => [...branch.children.values()],
    (branch) => branch.callable.whole,
  );
  /** @param {Branch} branch */
  const size = ({ total, before }) => Math.max(total, before.total);
  const title = "Self, through these callers";
  const upward = isComparing()
    ? changeColumn(title, "total")
    : amountColumn(title, "total", root.total);
  drawGrid(byId("functions"), {
    ...FUNCTION_ROWS,
    name: isBottomUp ? "bottom-up" : "top-down",
    columns: isBottomUp
      ? [nameColumn("Function, then its callers"), upward]
      : [nameColumn("Function, then its callees"), ...sumsColumns(root.total)],
    order: isBottomUp ? title : "With callees",
    items: childrenOf(root),
    childrenOf,
    isOpenAtFirst: (branch) =>
      searchText()
        ? leadsToMatch(branch)
        : size(branch) >= OPEN_SHARE * size(root) && (!isBottomUp || branch.parent !== root),
    whenEmpty: whenNoFunction(),
  });
}
