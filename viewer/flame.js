// The flame graph, with callers above their callees. When two recordings are compared, a stack is
// as wide as the larger of its two costs, so that what was removed still shows.
import { isComparing, markOf, showWeight } from "./costs.js";
import { byId, make, prepareCanvas, showTooltip, takeKey, themeColour } from "./dom.js";
import { forgetPointer } from "./focus.js";
import { showShare } from "./format.js";
import { searchText } from "./grid.js";
import { changeWords, shortKey } from "./profile.js";
import { openSource } from "./stacks.js";
import { changeView, view } from "./state.js";
import { termMeaning } from "./words.js";

/** @typedef {import("./profile.js").Branch} Branch */
/** @typedef {{branch: Branch, x: number, width: number, depth: number}} FlameBox */

const FLAME_LINE = 18;
const NARROWEST_BOX = 1; // pixels
const CHARACTER_WIDTH = 6.6;
const DEEPEST_SHADE = 0.5; // the change, as a share of the larger cost, that gets it

/** @type {Record<string, number>} as the states are coloured */
const FLAME_HUES = { cpu: 163, blocked: 40, suspended: 204, alloc: 320, live: 280 };

/** @type {FlameBox[]} the root is the first */
let flameBoxes = [];

/** @type {string[]} the path of the box that the keyboard is at */
let flameCursor = [];

/** @type {WeakMap<Branch, number>} */
const breadths = new WeakMap();

/**
 * @param {Branch} branch
 * @returns {number}
 */
function breadthOf(branch) {
  let breadth = breadths.get(branch);
  if (breadth !== undefined) return breadth;
  breadth = Math.max(branch.self, branch.before.self);
  for (const child of branch.children.values()) breadth += breadthOf(child);
  breadths.set(branch, breadth);
  return breadth;
}

/**
 * @param {Branch} branch
 * @returns {string[]}
 */
const pathTo = (branch) =>
  branch.parent ? [...pathTo(branch.parent), shortKey(branch.callable.whole)] : [];

/**
 * The end of as much of a path as the tree has.
 * @param {Branch} branch
 * @param {string[]} path
 * @returns {Branch}
 */
function followPath(branch, [key, ...rest]) {
  const child = [...branch.children.values()].find(
    ({ callable }) => shortKey(callable.whole) === key,
  );
  return child ? followPath(child, rest) : branch;
}

/**
 * @param {Branch} branch
 * @param {number} x
 * @param {number} width
 * @param {number} depth
 */
function layOut(branch, x, width, depth) {
  flameBoxes.push({ branch, x, width, depth });
  for (const child of [...branch.children.values()].sort((a, b) => breadthOf(b) - breadthOf(a))) {
    const part = (width * breadthOf(child)) / breadthOf(branch);
    if (!(part >= NARROWEST_BOX)) break;
    layOut(child, x, part, depth + 1);
    x += part;
  }
}

/**
 * Red for more and blue for less, which colour-blind readers can tell apart.
 * @param {Branch} branch
 * @param {boolean} isDark
 */
function changeColour({ total, before }, isDark) {
  const change = (total - before.total) / Math.max(total, before.total);
  const depth = Math.min(Math.abs(change) / DEEPEST_SHADE, 1);
  const light = isDark ? 22 + 12 * depth : 88 - 16 * depth;
  return `hsl(${change > 0 ? 8 : 210} ${(isDark ? 60 : 85) * depth}% ${light}%)`;
}

/**
 * The user's code has the colour, library code is grey, and what the search finds is yellow.
 * @param {Branch} branch
 */
function boxColour(branch) {
  const isDark = document.documentElement.dataset.theme === "dark";
  const [{ whole, isUsers }, search] = [branch.callable, searchText()];
  if (search && whole.toLowerCase().includes(search)) return isDark ? "#6b5f00" : "#f0e442";
  if (isComparing()) return changeColour(branch, isDark);
  const shade = [...whole].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % 8;
  if (isUsers) return `hsl(${FLAME_HUES[view.weight]} 55% ${isDark ? 22 + shade : 68 + shade}%)`;
  return `hsl(212 14% ${isDark ? 19 + shade : 83 + shade}%)`;
}

/**
 * The name and its figure; and if there is room, the place of its definition, which is fainter.
 * @param {CanvasRenderingContext2D} context
 * @param {FlameBox} box
 */
function writeBox(context, { branch, x, width, depth }) {
  const { callable, total, before, estimated } = branch;
  const name = callable.whole.startsWith(callable.name) ? callable.name : callable.whole;
  const figure = isComparing()
    ? changeWords(before.total, total)
    : markOf(total, estimated) + showWeight(total);
  const [room, y] = [Math.floor((width - 8) / CHARACTER_WIDTH), (depth + 0.5) * FLAME_LINE];
  if (room <= 2) return;
  const text =
    [`${name}  ${figure}`, name].find(({ length }) => length <= room) ??
    `${name.slice(0, room - 1)}…`;
  context.fillText(text, x + 4, y, width - 8);
  const place = callable.whole.slice(name.length);
  const words = place.includes(":") ? `defined at${place}` : place;
  if (text.length + words.length + 2 > room) return;
  context.globalAlpha = 0.7;
  context.fillText(words, x + 14 + context.measureText(text).width, y);
  context.globalAlpha = 1;
}

function cursorBox() {
  const branch = flameBoxes.length ? followPath(flameBoxes[0].branch, flameCursor) : null;
  return flameBoxes.find((box) => box.branch === branch) ?? flameBoxes.at(0);
}

function paintFlame() {
  const depth = flameBoxes.reduce((most, box) => Math.max(most, box.depth), 0) + 1;
  const { context } = prepareCanvas("flame", depth * FLAME_LINE);
  const ink = themeColour("text");
  const cursor = byId("flame").matches(":focus-visible") ? cursorBox() : undefined;
  for (const box of flameBoxes) {
    const [top, width] = [box.depth * FLAME_LINE, Math.max(box.width - 1, 0.5)];
    context.fillStyle = boxColour(box.branch);
    context.fillRect(box.x, top, width, FLAME_LINE - 1);
    context.fillStyle = context.strokeStyle = ink;
    writeBox(context, box);
    context.lineWidth = box === cursor ? 2.5 : 1;
    if (box === cursor || box.branch.callable.whole === view.source)
      context.strokeRect(box.x + 0.5, top + 0.5, width - 1, FLAME_LINE - 2);
  }
}

/**
 * The branch that `view.zoom` leads to is drawn at full width, below its callers.
 * @param {Branch} root
 */
export function drawFlame(root) {
  const width = byId("flame").clientWidth;
  const zoomed = followPath(root, view.zoom);
  const callers = [];
  for (let at = zoomed.parent; at; at = at.parent) callers.unshift(at);
  flameBoxes = callers.map((branch, depth) => ({ branch, x: 0, width, depth }));
  if (breadthOf(root)) layOut(zoomed, 0, width, callers.length);
  paintFlame();
}

/** @param {Branch} branch */
function describeBranch({ callable, total, self, estimated, before }) {
  const share = showShare(total, flameBoxes[0].branch.total);
  const doubt = markOf(self, estimated) && " (estimated)";
  const figures = isComparing()
    ? `${showWeight(before.total)} before, ${showWeight(total)} after: ${changeWords(before.total, total)}`
    : `${showWeight(total)}, ${share} of all; ${showWeight(self)} in itself${doubt}`;
  const meaning = termMeaning(callable.whole);
  return [
    make("p", make("b", callable.whole)),
    make("p", figures),
    ...(meaning ? [make("p.faint", meaning)] : []),
  ];
}

/** @param {Branch | undefined} branch */
function chooseBranch(branch) {
  flameCursor = branch ? pathTo(branch) : [];
  changeView({ zoom: flameCursor });
  if (branch?.parent) openSource(branch.callable.whole);
}

/** @param {FlameBox | undefined} box */
function moveFlameCursor(box) {
  if (!box) return;
  const [canvas, pane] = [byId("flame"), byId("profile-body")];
  const top = box.depth * FLAME_LINE;
  flameCursor = pathTo(box.branch);
  forgetPointer();
  paintFlame();
  pane.scrollTop = Math.max(Math.min(pane.scrollTop, top), top + FLAME_LINE - pane.clientHeight);
  const [corner, words] = [canvas.getBoundingClientRect(), describeBranch(box.branch)];
  canvas.ariaLabel = `Flame graph. ${words.map((part) => part.textContent).join(". ")}`;
  showTooltip({ clientX: corner.left + box.x, clientY: corner.top + top + 6 }, words);
}

/** @param {KeyboardEvent} event */
function onFlameKey(event) {
  const box = cursorBox();
  if (!box) return;
  const level = flameBoxes.filter(({ depth }) => depth === box.depth);
  takeKey(event, {
    ArrowUp: () => moveFlameCursor(flameBoxes.find(({ branch }) => branch === box.branch.parent)),
    ArrowDown: () => moveFlameCursor(flameBoxes.find(({ branch }) => branch.parent === box.branch)),
    ArrowLeft: () => moveFlameCursor(level[level.indexOf(box) - 1]),
    ArrowRight: () => moveFlameCursor(level[level.indexOf(box) + 1]),
    Enter: () => chooseBranch(box.branch),
    Home: () => chooseBranch(undefined),
  });
}

export function watchFlame() {
  const canvas = byId("flame");
  const hideTooltip = () => showTooltip({ clientX: 0, clientY: 0 }, []);
  /** @param {MouseEvent} event */
  const branchUnder = ({ offsetX, offsetY }) =>
    flameBoxes.find(
      ({ depth, x, width }) =>
        depth === Math.floor(offsetY / FLAME_LINE) && offsetX >= x && offsetX < x + width,
    )?.branch;
  canvas.onclick = (event) => chooseBranch(branchUnder(event));
  canvas.onpointerleave = hideTooltip;
  canvas.onpointermove = (event) => {
    const branch = branchUnder(event);
    showTooltip(event, branch ? describeBranch(branch) : []);
  };
  canvas.onkeydown = onFlameKey;
  canvas.onfocus = () => canvas.matches(":focus-visible") && moveFlameCursor(cursorBox());
  canvas.onblur = () => {
    hideTooltip();
    paintFlame();
  };
}
