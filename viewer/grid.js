// The page's tables. Each sorts by its headings, may be a tree, and works by keyboard. Its order
// and its folds are part of the view.
import { make, takeKey } from "./dom.js";
import { showCount } from "./format.js";
import { shortKey } from "./profile.js";
import { changeView, toggled, view } from "./state.js";
import { termMeaning } from "./words.js";

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [meaning]
 * @property {(item: Item) => number | string} value to sort by; numbers start with the largest
 * @property {(item: Item) => HTMLElement[]} cells
 * @property {number} [span] how many cells it has, if not one
 */

/**
 * @template Item
 * @typedef {object} Grid
 * @property {string} name
 * @property {Column<Item>[]} columns
 * @property {string} order the title of the column that sorts it at first; empty for as it is
 * @property {Item[]} items
 * @property {(item: Item) => string} keyOf tells an item from its siblings
 * @property {(item: Item) => void} [choose] on a click, or Enter
 * @property {(item: Item) => boolean} [isChosen]
 * @property {(item: Item) => Item[]} [childrenOf]
 * @property {(item: Item) => boolean} [isOpenAtFirst]
 * @property {(item: Item) => HTMLElement[]} [rowsAfter]
 * @property {string} [whenEmpty]
 */

/**
 * @template Item
 * @typedef {{item: Item, key: string, depth: number, isOpen: boolean | undefined}} Listed
 */

const MOST_GRID_ROWS = 500;
const GRID_INDENT = 12;
const DEEPEST_INDENT = 24; // levels
const GRID_PAGE = 10; // rows

/**
 * `view.orders` has "NAME:TITLE" for a table that is sorted by a column, with a "-" before the
 * title if that is the other way round than at first.
 * @template Item
 * @param {Grid<Item>} grid
 */
function orderOf({ name, columns, order }) {
  const saved = view.orders.find((text) => text.startsWith(`${name}:`))?.slice(name.length + 1);
  const chosen = columns.find(({ title }) => saved === title || saved === `-${title}`);
  const column = chosen ?? columns.find(({ title }) => title === order);
  return { column, isReversed: Boolean(chosen) && saved !== chosen?.title };
}

/**
 * @template Item
 * @param {Grid<Item>} grid
 * @param {Item[]} items
 */
function sortItems(grid, items) {
  const { column, isReversed } = orderOf(grid);
  if (!column) return items;
  const valued = items.map((item) => ({ item, value: column.value(item) }));
  valued.sort(({ value: a }, { value: b }) => {
    const order = typeof a === "string" ? a.localeCompare(`${b}`) : +(a < +b) - +(a > +b);
    return isReversed ? -order : order;
  });
  return valued.map(({ item }) => item);
}

/**
 * @template Item
 * @param {Grid<Item>} grid
 * @param {Item[]} items
 * @param {Listed<Item> | null} parent
 * @param {Listed<Item>[]} listed
 */
function listItems(grid, items, parent, listed) {
  for (const item of sortItems(grid, items)) {
    const key = shortKey(`${parent?.key ?? grid.name}/${grid.keyOf(item)}`);
    const children = grid.childrenOf?.(item) ?? [];
    const isOpen = children.length
      ? Boolean(grid.isOpenAtFirst?.(item)) !== view.folds.includes(key)
      : undefined;
    const own = { item, key, depth: parent ? parent.depth + 1 : 0, isOpen };
    listed.push(own);
    if (isOpen) listItems(grid, children, own, listed);
  }
  return listed;
}

/**
 * @template Item
 * @param {Grid<Item>} grid
 * @param {Column<Item>} column
 */
function gridHeading(grid, column) {
  const order = orderOf(grid);
  const isSorted = order.column === column;
  const isText = grid.items.length > 0 && typeof column.value(grid.items[0]) === "string";
  const heading = make("th", make("button", column.title));
  heading.title = column.meaning ?? termMeaning(column.title);
  heading.setAttribute("colspan", `${column.span ?? 1}`);
  if (isSorted)
    heading.setAttribute("aria-sort", isText === order.isReversed ? "descending" : "ascending");
  heading.onclick = () => {
    const others = view.orders.filter((text) => !text.startsWith(`${grid.name}:`));
    const sign = isSorted && !order.isReversed ? "-" : "";
    changeView({ orders: [...others, `${grid.name}:${sign}${column.title}`] });
  };
  return heading;
}

/**
 * @param {HTMLElement} row
 * @param {boolean | undefined} isOpen
 * @param {() => void} fold
 */
function rowMoves(row, isOpen, fold) {
  const body = /** @type {HTMLElement} */ (row.parentElement);
  const rows = /** @type {HTMLElement[]} */ ([...body.querySelectorAll("tr[data-key]")]);
  const place = rows.indexOf(row);
  /** @param {number} to */
  const go = (to) => () => rows[Math.min(Math.max(to, 0), rows.length - 1)].focus();
  const level = Number(row.ariaLevel);
  const parent = rows.slice(0, place).map((other) => Number(other.ariaLevel) < level);
  return {
    ArrowUp: go(place - 1),
    ArrowDown: go(place + 1),
    PageUp: go(place - GRID_PAGE),
    PageDown: go(place + GRID_PAGE),
    Home: go(0),
    End: go(rows.length),
    ArrowRight: isOpen === false ? fold : go(isOpen ? place + 1 : place),
    ArrowLeft: isOpen ? fold : go(parent.includes(true) ? parent.lastIndexOf(true) : place),
  };
}

/**
 * @template Item
 * @param {Grid<Item>} grid
 * @param {Listed<Item>} listed
 */
function gridRow(grid, { item, key, depth, isOpen }) {
  const cells = grid.columns.flatMap((column) => column.cells(item));
  const row = make("tr", ...cells);
  const arrow = make("span.arrow", isOpen === undefined ? "" : isOpen ? "▾" : "▸");
  const fold = () => changeView({ folds: toggled(view.folds, key) });
  const choose = () => grid.choose?.(item);
  [row.dataset.key, row.tabIndex] = [key, -1];
  for (const inner of row.querySelectorAll("button, input")) inner.setAttribute("tabindex", "-1");
  if (grid.isChosen) row.ariaSelected = `${grid.isChosen(item)}`;
  if (isOpen !== undefined) row.ariaExpanded = `${isOpen}`;
  if (grid.childrenOf) {
    row.ariaLevel = `${depth + 1}`;
    cells[0].prepend(arrow);
    cells[0].style.paddingLeft = `${6 + Math.min(depth, DEEPEST_INDENT) * GRID_INDENT}px`;
  }
  row.onclick = ({ target }) => {
    if (target === arrow && isOpen !== undefined) fold();
    else if (!(target instanceof Element && target.closest("button, label"))) choose();
  };
  row.onkeydown = (event) =>
    takeKey(event, { ...rowMoves(row, isOpen, fold), Enter: choose, " ": choose });
  return row;
}

/**
 * @template Item
 * @param {Grid<Item>} grid
 */
export function makeGrid(grid) {
  const listed = listItems(grid, grid.items, null, []);
  const rows = listed
    .slice(0, MOST_GRID_ROWS)
    .flatMap((each) => [gridRow(grid, each), ...(grid.rowsAfter?.(each.item) ?? [])]);
  const body = make("tbody", ...rows);
  const rest = listed.length - MOST_GRID_ROWS;
  const remark = rest > 0 ? `and ${showCount(rest)} more` : listed.length ? "" : grid.whenEmpty;
  if (remark) body.append(make("tr", make("td.faint", remark)));
  // Tab stops at one row only, which is the last that had the focus.
  let stop = rows.at(0);
  stop?.setAttribute("tabindex", "0");
  body.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLTableRowElement)) return;
    stop?.setAttribute("tabindex", "-1");
    (stop = target).tabIndex = 0;
  });
  const headings = grid.columns.map((column) => gridHeading(grid, column));
  const table = make("table.grid", make("thead", make("tr", ...headings)), body);
  table.role = grid.childrenOf ? "treegrid" : "grid";
  table.ariaLabel = grid.name;
  table.classList.toggle("choosable", Boolean(grid.choose));
  return table;
}

/**
 * @template Item
 * @param {HTMLElement} box
 * @param {Grid<Item>} grid
 */
export const drawGrid = (box, grid) => box.replaceChildren(makeGrid(grid));

/**
 * A column of one figure.
 * @template Item
 * @param {string} title
 * @param {(item: Item) => number} value
 * @param {(value: number, item: Item) => string} show
 * @returns {Column<Item>}
 */
export const figureColumn = (title, value, show) => ({
  title,
  value,
  cells: (item) => [make("td", show(value(item), item))],
});

/** What the search asks for, in lower case. */
export const searchText = () => view.search.trim().toLowerCase();

/**
 * The nodes of a tree that have what the search asks for, with their ancestors. Those under a match
 * stay too, but are not opened for it. Without a search, all stay.
 * @template Node
 * @param {Node} root
 * @param {(node: Node) => Node[]} childrenOf
 * @param {(node: Node) => string} nameOf
 */
export function searchTree(root, childrenOf, nameOf) {
  const text = searchText();
  const [found, leading] = [new Set(), new Set()];
  /** @type {(node: Node, isUnderMatch: boolean) => boolean} */
  const visit = (node, isUnderMatch) => {
    const matches = node !== root && nameOf(node).toLowerCase().includes(text);
    const leads = childrenOf(node).filter((child) => visit(child, isUnderMatch || matches)).length;
    if (leads) leading.add(node);
    if (leads || matches || isUnderMatch) found.add(node);
    return matches || leads > 0;
  };
  if (text) visit(root, false);
  return {
    /** @param {Node} node */
    childrenOf: (node) => childrenOf(node).filter((child) => !text || found.has(child)),
    /** @param {Node} node */
    leadsToMatch: (node) => leading.has(node),
  };
}
