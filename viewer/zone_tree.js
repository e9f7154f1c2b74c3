// The tree of zones, summed over the chosen range and rows.
import { GPU_ROW, sheets } from "./data.js";
import { byId, make, makeTable } from "./dom.js";
import { showCount, showTime } from "./format.js";
import { goToZone } from "./jumps.js";
import { allLanes, ENDINGS, zoneName } from "./lanes.js";
import { chosenRows } from "./profile.js";
import { invalidate, view } from "./state.js";
import { newZoneSum, sumLane, zoneSwatch } from "./zones.js";

/**
 * @typedef {object} Twig
 * @property {string} key
 * @property {string} name
 * @property {number} depth
 * @property {boolean} onGpu
 * @property {import("./zones.js").ZoneSum} sum
 * @property {Map<string, Twig>} children
 */

const MOST_TWIGS = 300;
const MANY_TWIGS = 100; // with more, the tree starts folded
const TWIG_INDENT = 14;

/** @type {Map<string, boolean>} the user's choices, by key */
const twigFolds = new Map();

/**
 * @param {Twig | null} parent
 * @param {string} name
 * @param {boolean} onGpu
 * @returns {Twig}
 */
function twigOf(parent, name, onGpu) {
  const own = `${+onGpu}${name}`;
  const twig = parent?.children.get(own) ?? {
    key: `${parent?.key}\0${own}`,
    name,
    depth: parent ? parent.depth + 1 : -1,
    onGpu,
    sum: newZoneSum(),
    children: new Map(),
  };
  parent?.children.set(own, twig);
  return twig;
}

function buildZoneTree() {
  const root = twigOf(null, "", false);
  const chosen = chosenRows();
  let size = 0;
  for (const sheet of sheets) {
    const twigs = new Map([[0, root]]);
    /** @type {(path: number, onGpu: boolean) => Twig} */
    const twigAt = (path, onGpu) => {
      const known = twigs.get(path);
      if (known) return known;
      const twig = twigOf(twigAt(sheet.stacks[3 * path], onGpu), zoneName(sheet, path), onGpu);
      twigs.set(path, twig);
      return twig;
    };
    for (const lane of allLanes) {
      const { source, depth, row } = lane;
      if (source !== sheet || !depth || (chosen && !(row && chosen.has(row)))) continue;
      sumLane(lane, view.selection ?? view.range, (at) => twigAt(at, row?.kind === GPU_ROW).sum);
    }
    size += twigs.size - 1;
  }
  return { root, size };
}

/** @param {Twig} twig */
function longestCell({ sum: { worst, longest } }) {
  if (!worst) return make("td");
  const button = make("button.jump", showTime(longest));
  button.title = "Go to the longest";
  button.onclick = () => goToZone(worst);
  return make("td", button);
}

/**
 * @param {Twig} twig
 * @param {boolean} isClosed
 */
function twigRow(twig, isClosed) {
  const { count, wall, cpu, endings, isRough, isCpuRough } = twig.sum;
  const arrow = make("span.arrow", twig.children.size ? (isClosed ? "▸" : "▾") : "");
  const name = make("td", arrow, zoneSwatch(twig.name), twig.name);
  if (twig.onGpu && !twig.depth) name.append(make("span.faint", " (GPU)"));
  for (const ending of ["failed", "unbalanced"]) {
    const some = Math.ceil(endings[ENDINGS.indexOf(ending)]);
    const tag = ending === "failed" ? "span.error" : "span.warning";
    if (some) name.append(make(tag, ` · ${showCount(some)} ${ending}`));
  }
  name.title = twig.name;
  name.style.paddingLeft = `${6 + twig.depth * TWIG_INDENT}px`;
  name.onclick = () => {
    twigFolds.set(twig.key, !isClosed);
    invalidate("panel");
  };
  const about = isRough ? "≈ " : "";
  return make(
    "tr",
    name,
    make("td", about + showCount(Math.ceil(count))),
    make("td", about + showTime(wall)),
    make("td", twig.onGpu ? "–" : `${isCpuRough ? "≈ " : ""}${showTime(cpu)}`),
    make("td.faint", count ? about + showTime(wall / count) : ""),
    longestCell(twig),
  );
}

/** Returns what is shown, in words. */
export function drawZoneTree() {
  const { root, size } = buildZoneTree();
  /** @param {Twig} twig */
  const isClosed = (twig) => twigFolds.get(twig.key) ?? size > MANY_TWIGS;
  /** @type {(twig: Twig) => Twig[]} */
  const within = (twig) =>
    [...twig.children.values()]
      .sort((a, b) => b.sum.wall - a.sum.wall)
      .flatMap((child) => [child, ...(isClosed(child) ? [] : within(child))]);
  const twigs = within(root);
  const rows = twigs.slice(0, MOST_TWIGS).map((twig) => twigRow(twig, isClosed(twig)));
  const headings = ["Zone", "Count", "Wall", "CPU", "Mean", "Longest"];
  byId("zones").replaceChildren(makeTable(headings, rows, twigs.length));
  const grain = Math.max(...sheets.map(({ facts }) => facts.zoneGrain ?? 0));
  const chosen = chosenRows()?.size;
  return [
    `${size ? "Zones" : "No zones"} ${view.selection ? "in the selection" : "in view"}, `,
    chosen === undefined ? "all rows" : `${showCount(chosen)} row${chosen === 1 ? "" : "s"}`,
    grain ? `. Those under ${showTime(grain)} are joined, with exact sums.` : "",
  ].join("");
}
