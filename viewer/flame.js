// The flame graph, with callers above their callees.
import { byId, make, prepareCanvas, showTooltip, themeColour } from "./dom.js";
import { showShare } from "./format.js";
import { markOf, showWeight } from "./profile.js";
import { view } from "./state.js";

/** @typedef {import("./profile.js").Branch} Branch */

const FLAME_LINE = 18;
const NARROWEST_BOX = 1; // pixels
const CHARACTER_WIDTH = 6.6;

/** @type {Record<string, number>} as the states are coloured */
const FLAME_HUES = { cpu: 163, blocked: 40, suspended: 204, alloc: 320, live: 280 };

/** @type {{branch: Branch, x: number, width: number, depth: number}[]} */
let flameBoxes = [];

/**
 * @param {Branch} branch
 * @param {number} x
 * @param {number} width
 * @param {number} depth
 */
function layOut(branch, x, width, depth) {
  flameBoxes.push({ branch, x, width, depth });
  for (const child of [...branch.children.values()].sort((a, b) => b.total - a.total)) {
    const part = (width * child.total) / branch.total;
    if (part < NARROWEST_BOX) break;
    layOut(child, x, part, depth + 1);
    x += part;
  }
}

/**
 * The user's code has the colour, library code is grey, and what the search finds is yellow.
 * @param {Branch} branch
 */
function boxColour(branch) {
  const isDark = document.documentElement.dataset.theme === "dark";
  const search = view.search.trim().toLowerCase();
  if (search && branch.label.toLowerCase().includes(search)) return isDark ? "#6b5f00" : "#f0e442";
  const shade = [...branch.label].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % 8;
  if (branch.isUsers)
    return `hsl(${FLAME_HUES[view.weight]} 55% ${isDark ? 22 + shade : 68 + shade}%)`;
  return `hsl(212 14% ${isDark ? 19 + shade : 83 + shade}%)`;
}

/**
 * @param {Branch} root
 * @param {Branch} focus is drawn at full width, below its callers
 */
export function drawFlame(root, focus = root) {
  const canvas = byId("flame");
  const callers = [];
  for (let at = focus.parent; at; at = at.parent) callers.unshift(at);
  flameBoxes = callers.map((branch, depth) => ({ branch, x: 0, width: canvas.clientWidth, depth }));
  if (root.total) layOut(focus, 0, canvas.clientWidth, callers.length);
  const depth = flameBoxes.reduce((most, box) => Math.max(most, box.depth), 0) + 1;
  const { context } = prepareCanvas("flame", depth * FLAME_LINE);
  const ink = themeColour("text");
  for (const box of flameBoxes) {
    const text = `${box.branch.label}  ${markOf(box.branch.total, box.branch.estimated)}${showWeight(box.branch.total)}`;
    const room = Math.floor((box.width - 8) / CHARACTER_WIDTH);
    context.fillStyle = boxColour(box.branch);
    context.fillRect(box.x, box.depth * FLAME_LINE, Math.max(box.width - 1, 0.5), FLAME_LINE - 1);
    context.fillStyle = ink;
    const shown =
      text.length <= room
        ? text
        : box.branch.label.length <= room
          ? box.branch.label
          : `${text.slice(0, room - 1)}…`;
    if (room > 2) context.fillText(shown, box.x + 4, (box.depth + 0.5) * FLAME_LINE, box.width - 8);
  }
  watchFlame(canvas, root);
}

/**
 * @param {HTMLElement} canvas
 * @param {Branch} root
 */
function watchFlame(canvas, root) {
  /** @param {MouseEvent} event */
  const branchUnder = ({ offsetX, offsetY }) =>
    flameBoxes.find(
      (box) =>
        box.depth === Math.floor(offsetY / FLAME_LINE) &&
        offsetX >= box.x &&
        offsetX < box.x + box.width,
    )?.branch;
  canvas.onclick = (event) => drawFlame(root, branchUnder(event));
  canvas.onpointerleave = (event) => showTooltip(event, []);
  canvas.onpointermove = (event) => {
    const branch = branchUnder(event);
    const figures =
      branch &&
      `${showWeight(branch.total)}, ${showShare(branch.total, root.total)} of all; ${showWeight(branch.self)} in itself${markOf(branch.self, branch.estimated) && " (estimated)"}`;
    showTooltip(
      event,
      branch ? [make("p", make("b", branch.label)), make("p", figures ?? "")] : [],
    );
  };
}
