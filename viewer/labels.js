// The names beside the timeline: a tree with one cursor, of which only the lines in sight exist.
import { byId, make } from "./dom.js";
import { showTime } from "./format.js";
import { isFolded, LIFETIME, listLines, sortTime, withFold } from "./lines.js";
import { changeView, invalidate, toggled, view } from "./state.js";

/** @typedef {import("./lines.js").Line} Line */

export const LINE_HEIGHT = 18;
const INDENT = 12;

/** @type {Line[]} */
let listedLines = [];
let cursorId = "";

/** @param {Line} line one of zones has the key of its row */
const lineId = (line) =>
  line.lane && !line.laneLines ? `${line.key} ${line.lane.depth}` : line.key;

/** @param {Line} line */
const canFold = (line) => line.children.length > 0 || Boolean(line.laneLines?.length);

/** @param {number} y from the top of the lines in sight */
export function lineAt(y) {
  return listedLines.at(Math.max(Math.floor((y + view.scroll) / LINE_HEIGHT), 0));
}

/** The cursor's place among the lines. If its line has gone, that is the first in sight. */
export function cursorIndex() {
  const index = cursorId ? listedLines.findIndex((line) => lineId(line) === cursorId) : -1;
  return index < 0 ? Math.ceil(view.scroll / LINE_HEIGHT) : index;
}

/** @param {number} wanted the place of a line, which is then scrolled into sight */
export function placeCursor(wanted) {
  const index = Math.min(Math.max(wanted, 0), listedLines.length - 1);
  if (index < 0) return;
  cursorId = lineId(listedLines[index]);
  const top = index * LINE_HEIGHT;
  const least = top + LINE_HEIGHT - byId("labels").clientHeight;
  changeView({ scroll: Math.min(Math.max(view.scroll, least), top) });
}

export function arrangeLines() {
  listedLines = listLines();
  byId("label-list").style.height = `${listedLines.length * LINE_HEIGHT}px`;
}

/** @param {Line} line */
const flipFold = (line) => changeView({ flipped: withFold(line) });

/**
 * Unfolds and scrolls so that a line is in sight.
 * @param {Line} line
 */
export function reveal(line) {
  changeView({ search: "" });
  [...line.ancestors, ...(line.laneLines ? [line] : [])].filter(isFolded).forEach(flipFold);
  arrangeLines();
  cursorId = lineId(line);
  const top = listedLines.indexOf(line) * LINE_HEIGHT;
  const height = byId("labels").clientHeight;
  const bottom = top + (1 + (line.laneLines?.length ?? 0)) * LINE_HEIGHT;
  changeView({ scroll: bottom > height ? Math.round(top - height / 3) : 0 });
}

/**
 * @param {Line} line
 * @param {MouseEvent | KeyboardEvent} event with Ctrl, the line joins those that are chosen
 */
function chooseLine(line, event) {
  const isOnly = view.rows.length === 1 && view.rows[0] === line.key;
  const adds = event.ctrlKey || event.metaKey || isOnly;
  changeView({ rows: adds ? toggled(view.rows, line.key) : [line.key] });
}

/**
 * A row whose group is out of sight is named with it, unless that would say the same twice.
 * @param {Line} line
 * @param {Line[]} inSight
 */
function withGroup({ label, ancestors }, inSight) {
  const group = ancestors.at(-1);
  if (!label || !group || inSight.includes(group)) return label;
  if (group.label.startsWith(label)) return group.label;
  return label.startsWith(group.label.replace(/ \S+$/, "")) ? label : `${label} · ${group.label}`;
}

/**
 * @param {Line} line
 * @param {number} index
 * @param {Line[]} inSight
 */
function labelFor(line, index, inSight) {
  const isGroup = line.children.length > 0;
  const arrow = make("span.arrow", canFold(line) ? (isFolded(line) ? "▸" : "▾") : "");
  const note = view.sort && !line.lane ? showTime(sortTime(line)) : line.note;
  const name = isGroup ? line.label : withGroup(line, inSight);
  const label = make("div.label", arrow, make("span", name), make("span.faint", note));
  label.id = `line-${index}`;
  label.classList.toggle("lane", !isGroup && !line.laneLines);
  label.style.top = `${index * LINE_HEIGHT}px`;
  label.style.paddingLeft = `${view.sort === LIFETIME ? 0 : line.ancestors.length * INDENT}px`;
  label.title = [line.label, line.about].filter(Boolean).join("\n");
  arrow.setAttribute("aria-hidden", "true");
  if (!name) label.setAttribute("aria-label", line.about || "no name");
  label.setAttribute("role", "treeitem");
  label.setAttribute("aria-level", `${line.ancestors.length + 1}`);
  label.setAttribute("aria-selected", `${view.rows.includes(line.key)}`);
  if (canFold(line)) label.setAttribute("aria-expanded", `${!isFolded(line)}`);
  return label;
}

/** Returns the lines in sight, and the offset of the first in pixels, which is 0 or less. */
export function drawLabels() {
  const [box, list] = [byId("labels"), byId("label-list")];
  box.scrollTop = view.scroll;
  view.scroll = Math.round(box.scrollTop);
  const first = Math.floor(view.scroll / LINE_HEIGHT);
  const lines = listedLines.slice(first, first + Math.ceil(box.clientHeight / LINE_HEIGHT) + 1);
  const labels = lines.map((line, at) => labelFor(line, first + at, lines));
  const current = labels[cursorIndex() - first];
  current?.classList.add("cursor");
  // A label that stays keeps its tooltip.
  if (labels.length !== list.children.length) list.replaceChildren(...labels);
  labels.forEach((label, at) => {
    if (!label.isEqualNode(list.children[at])) list.children[at].replaceWith(label);
  });
  if (current) box.setAttribute("aria-activedescendant", current.id);
  else box.removeAttribute("aria-activedescendant");
  return { lines, offset: first * LINE_HEIGHT - view.scroll };
}

/**
 * Moves the cursor for the keys that go up and down. Returns whether it was one.
 * @param {KeyboardEvent} event
 */
export function moveCursor({ key }) {
  const page = Math.max(Math.floor(byId("labels").clientHeight / LINE_HEIGHT) - 1, 1);
  const all = listedLines.length;
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -all, End: all }[
    key
  ];
  if (step) placeCursor(cursorIndex() + step);
  return Boolean(step);
}

/**
 * Returns whether the key has a meaning here.
 * @param {KeyboardEvent} event
 */
function takeLabelKey(event) {
  const index = cursorIndex();
  const line = listedLines[index];
  if (!line || event.altKey) return false;
  if (event.key === "Enter" || event.key === " ") {
    chooseLine(line, event);
  } else if (event.key === "ArrowRight") {
    if (canFold(line) && isFolded(line)) flipFold(line);
    else if (canFold(line)) placeCursor(index + 1);
  } else if (event.key === "ArrowLeft") {
    const parent = line.ancestors.at(-1);
    if (canFold(line) && !isFolded(line)) flipFold(line);
    else if (parent && listedLines.includes(parent)) placeCursor(listedLines.indexOf(parent));
  } else {
    return moveCursor(event);
  }
  return true;
}

/** @param {MouseEvent} event */
function onLabelClick(event) {
  const target = /** @type {Element} */ (event.target);
  const line = listedLines[Number(target.closest(".label")?.id.replace("line-", ""))];
  if (!line) return;
  cursorId = lineId(line);
  if (canFold(line) && target.matches(".arrow")) flipFold(line);
  else chooseLine(line, event);
}

export function watchLabels() {
  const box = byId("labels");
  box.onclick = onLabelClick;
  box.onfocus = () => invalidate("scroll");
  box.onkeydown = (event) => {
    if (takeLabelKey(event)) event.preventDefault();
  };
  box.onscroll = () => {
    if (Math.round(box.scrollTop) !== view.scroll)
      changeView({ scroll: Math.round(box.scrollTop) });
  };
}
