// The tree of zones, summed over the chosen range and rows.
import { chosenRows, scopeWords } from "./costs.js";
import { COROUTINE_ROW, eachPiece, GPU_ROW, pieceAfter, sheets } from "./data.js";
import { byId, make, makeButton } from "./dom.js";
import { showCount, showTime } from "./format.js";
import { drawGrid, figureColumn, searchText, searchTree } from "./grid.js";
import { goToZone } from "./jumps.js";
import { allLanes, ENDINGS, zoneName } from "./lanes.js";
import { view } from "./state.js";
import { stateNamed } from "./times.js";
import { newZoneSum, sumLane, zoneSwatch } from "./zones.js";

/**
 * @typedef {object} Twig
 * @property {string} name
 * @property {number} depth
 * @property {boolean} onGpu
 * @property {import("./zones.js").ZoneSum} sum
 * @property {number} suspended the part of its wall time in which its coroutine had yielded
 * @property {Map<string, Twig>} children
 */

const MANY_TWIGS = 100; // with more, only those with much of the time start open
const MUCH_OF_THE_TIME = 0.1;

/**
 * @param {Twig | null} parent
 * @param {string} name
 * @param {boolean} onGpu
 * @returns {Twig}
 */
function twigOf(parent, name, onGpu) {
  const own = `${+onGpu}${name}`;
  const twig = parent?.children.get(own) ?? {
    name,
    depth: parent ? parent.depth + 1 : -1,
    onGpu,
    sum: newZoneSum(),
    suspended: 0,
    children: new Map(),
  };
  parent?.children.set(own, twig);
  return twig;
}

/**
 * Where zones or states are joined, zones are taken to be suspended as much as their row was.
 * @param {import("./lanes.js").Lane} lane
 * @param {import("./state.js").Range} range
 * @param {(path: number) => Twig} twigAt
 */
function addSuspensions(lane, range, twigAt) {
  const { row, source, sheet: entries } = lane;
  if (row?.kind !== COROUTINE_ROW) return;
  const state = stateNamed(source, "suspended");
  for (
    let at = pieceAfter(lane, range.begin);
    at < lane.limit && entries.begin[at] < range.end;
    at++
  ) {
    const [begin, end] = [
      Math.max(entries.begin[at], range.begin),
      Math.min(entries.end[at], range.end),
    ];
    if (end <= begin) continue;
    let [all, suspended] = [0, 0];
    eachPiece(row, { begin, end }, (piece, time) => {
      all += time;
      if (source.stateOf[source.tag[piece]] === state) suspended += time;
    });
    const share = (end - begin) / (entries.end[at] - entries.begin[at]);
    const twig = twigAt(entries.tag[at]);
    const guess = (entries.weight[at] * share * suspended) / (all || 1);
    twig.suspended += share < 1 ? guess : Math.min(guess, entries.weight[at] - entries.cpu[at]);
  }
}

function buildZoneTree() {
  const root = twigOf(null, "", false);
  const [chosen, range] = [chosenRows(), view.selection ?? view.range];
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
      sumLane(lane, range, (path) => twigAt(path, row?.kind === GPU_ROW).sum);
      addSuspensions(lane, range, (path) => twigAt(path, false));
    }
    size += twigs.size - 1;
  }
  return { root, size };
}

/** @param {Twig} twig */
const activeTime = ({ sum, suspended }) => Math.max(Math.round(sum.wall - suspended), 0);

/** @param {Twig} twig */
const goToLongest = ({ sum }) => sum.worst && goToZone(sum.worst);

/** @param {Twig} twig */
function twigName({ name, onGpu, depth, sum }) {
  const cell = make("td", zoneSwatch(name), name);
  if (onGpu && !depth) cell.append(make("span.faint", " (GPU)"));
  for (const ending of ["failed", "unbalanced"]) {
    const some = Math.ceil(sum.endings[ENDINGS.indexOf(ending)]);
    const tag = ending === "failed" ? "span.error" : "span.warning";
    if (some) cell.append(make(tag, ` · ${showCount(some)} ${ending}`));
  }
  cell.title = name;
  return cell;
}

/** @type {(show: (value: number) => string) => (value: number, twig: Twig) => string} */
const roughly = (show) => (value, twig) => `${twig.sum.isRough ? "≈ " : ""}${show(value)}`;

/** @type {import("./grid.js").Column<Twig>[]} */
const ZONE_COLUMNS = [
  { title: "Zone", value: ({ name }) => name, cells: (twig) => [twigName(twig)] },
  figureColumn("Count", ({ sum }) => Math.ceil(sum.count), roughly(showCount)),
  figureColumn("Wall", ({ sum }) => sum.wall, roughly(showTime)),
  figureColumn("Active", activeTime, roughly(showTime)),
  figureColumn(
    "CPU",
    (twig) => Math.min(twig.sum.cpu, activeTime(twig)),
    (time, { onGpu, sum }) => (onGpu ? "–" : `${sum.isCpuRough ? "≈ " : ""}${showTime(time)}`),
  ),
  figureColumn("Mean", ({ sum }) => sum.wall / (sum.count || 1), roughly(showTime)),
  {
    title: "Longest",
    value: ({ sum }) => sum.longest,
    cells(twig) {
      const button = makeButton("button.jump", () => goToLongest(twig), showTime(twig.sum.longest));
      button.title = "Go to the longest";
      return [make("td", twig.sum.worst ? button : "")];
    },
  },
];

/** Returns what is shown, in words. */
export function drawZoneTree() {
  const { root, size } = buildZoneTree();
  const { childrenOf, leadsToMatch } = searchTree(
    root,
    (twig) => [...twig.children.values()],
    (twig) => twig.name,
  );
  const most = childrenOf(root).reduce((time, twig) => Math.max(time, activeTime(twig)), 0);
  drawGrid(byId("zones"), {
    name: "zones",
    columns: ZONE_COLUMNS,
    order: "Active",
    items: childrenOf(root),
    keyOf: ({ name, onGpu }) => `${+onGpu}${name}`,
    childrenOf,
    isOpenAtFirst: (twig) =>
      size <= MANY_TWIGS || leadsToMatch(twig) || activeTime(twig) > most * MUCH_OF_THE_TIME,
    choose: goToLongest,
    whenEmpty: size && searchText() ? "No zone matches the search." : "",
  });
  const grain = Math.max(...sheets.map(({ facts }) => facts.zoneGrain ?? 0));
  return [
    `${size ? "Zones" : "No zones"} ${scopeWords()}`,
    grain ? `. Those under ${showTime(grain)} are joined, with exact sums.` : "",
  ].join("");
}
