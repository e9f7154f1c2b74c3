// The table of functions.
import { byId, make } from "./dom.js";
import { showShare } from "./format.js";
import { markOf, showWeight } from "./profile.js";

/** @typedef {import("./profile.js").Branch} Branch */
/** @typedef {{label: string, isUsers: boolean, self: number, total: number, estimated: number}} Entry */

const TABLE_ROWS = 300;

/** @type {[string, "label" | "self" | "total"][]} */
const TABLE_COLUMNS = [
  ["Function", "label"],
  ["Self", "self"],
  ["With callees", "total"],
];

let tableOrder = { column: TABLE_COLUMNS[1][1], descending: true };

/**
 * @param {Branch} branch
 * @param {Map<string, Entry>} entries
 * @param {Set<string>} callers a recursive function counts once
 */
function sumFunctions(branch, entries, callers) {
  for (const child of branch.children.values()) {
    const { label, isUsers } = child;
    const entry = entries.get(label) ?? { label, isUsers, self: 0, total: 0, estimated: 0 };
    const isOutermost = !callers.has(label);
    entries.set(label, entry);
    entry.self += child.self;
    entry.estimated += child.estimated;
    if (isOutermost) entry.total += child.total;
    sumFunctions(child, entries, callers.add(label));
    if (isOutermost) callers.delete(label);
  }
  return entries;
}

/**
 * @param {Entry} a
 * @param {Entry} b
 */
function compareEntries(a, b) {
  const { column, descending } = tableOrder;
  const order = column === "label" ? a.label.localeCompare(b.label) : a[column] - b[column];
  return descending ? -order : order;
}

/** @param {Branch} root */
export function drawTable(root) {
  const headings = TABLE_COLUMNS.map(([title, column]) => {
    const heading = make("th", title);
    const isSorted = column === tableOrder.column;
    heading.setAttribute("colspan", column === "label" ? "1" : "2");
    if (isSorted)
      heading.setAttribute("aria-sort", tableOrder.descending ? "descending" : "ascending");
    heading.onclick = () => {
      tableOrder = { column, descending: isSorted ? !tableOrder.descending : column !== "label" };
      drawTable(root);
    };
    return heading;
  });
  /** @param {number} time */
  const cells = (time, mark = "") => [
    make("td", mark + showWeight(time)),
    make("td.faint", showShare(time, root.total)),
  ];
  const entries = [...sumFunctions(root, new Map(), new Set()).values()].sort(compareEntries);
  const rows = entries
    .slice(0, TABLE_ROWS)
    .map((entry) =>
      make(
        "tr",
        make(entry.isUsers ? "td" : "td.faint", entry.label),
        ...cells(entry.self, markOf(entry.self, entry.estimated)),
        ...cells(entry.total),
      ),
    );
  if (entries.length > rows.length)
    rows.push(make("tr", make("td.faint", `and ${entries.length - rows.length} more`)));
  byId("functions").replaceChildren(make("thead", make("tr", ...headings)), make("tbody", ...rows));
}
