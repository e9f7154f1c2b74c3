// Zones in the timeline, and their sums over a range.
import { GPU_ROW, pieceAfter } from "./data.js";
import { make, swatch, themeColour } from "./dom.js";
import { showCount, showMoment, showTime } from "./format.js";
import { ENDINGS, zoneColour, zoneName } from "./lanes.js";
import { zonePalette } from "./palette.js";
import { framesOf } from "./stacks.js";
import { view } from "./state.js";

/** @typedef {import("./lanes.js").Lane} Lane */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {ReturnType<typeof newZoneSum>} ZoneSum */

const LEAST_BOX = 4; // pixels; a narrower zone has no edge
const LEAST_NAMED_BOX = 24;
const MOST_IN_A_PIXEL = 6; // paths that a tooltip lists
const FAILED = ENDINGS.indexOf("failed");
const OPEN_ENDINGS = ["unfinished", "cut"].map((name) => ENDINGS.indexOf(name));
const ENDING_TEXTS = [
  "",
  "closed by an error",
  "left open, and closed with an outer zone or its coroutine",
  "still open when its thread or the timeline ended",
  "still open when its coroutine was last seen",
];

export function newZoneSum() {
  return {
    count: 0,
    wall: 0,
    cpu: 0,
    endings: ENDINGS.map(() => 0),
    longest: -1,
    worst: /** @type {{lane: Lane, entry: number} | null} */ (null),
    isRough: false, // the range cuts joined zones
    isCpuRough: false, // the range cuts any zone
  };
}

/**
 * @param {Lane} lane
 * @param {Range} range
 * @param {(entry: number) => void} visit is called for each entry that has time in the range
 */
function eachEntry(lane, range, visit) {
  const { begin, end } = lane.sheet;
  for (
    let at = pieceAfter(lane, range.begin - 1);
    at < lane.limit && begin[at] <= range.end;
    at++
  ) {
    const isInstant = begin[at] === end[at] && end[at] >= range.begin;
    if (isInstant || (end[at] > range.begin && begin[at] < range.end)) visit(at);
  }
}

/**
 * Adds the part of a lane that lies in a range.
 * @param {Lane} lane
 * @param {Range} range
 * @param {(path: number) => ZoneSum} sumOf
 */
export function sumLane(lane, range, sumOf) {
  const { begin, end, weight, cpu, count, mixed, endings, longest, longestBegin, tag } = lane.sheet;
  /** @type {(from: number, to: number) => number} */
  const inside = (from, to) => Math.min(to, range.end) - Math.max(from, range.begin);
  eachEntry(lane, range, (entry) => {
    const sum = sumOf(tag[entry]);
    const length = end[entry] - begin[entry];
    const share = length ? inside(begin[entry], end[entry]) / length : 1;
    const counted = mixed[entry] ? share : 1;
    sum.count += count[entry] * counted;
    sum.wall += weight[entry] * share;
    sum.cpu += cpu[entry] * share;
    sum.isRough ||= counted < 1;
    sum.isCpuRough ||= share < 1;
    for (let ending = 1; ending < endings.length; ending++)
      sum.endings[ending] += endings[ending][entry] * counted;
    const time = inside(longestBegin[entry], longestBegin[entry] + longest[entry]);
    if (time > sum.longest) [sum.longest, sum.worst] = [time, { lane, entry }];
  });
}

/** @param {string} name */
export const zoneSwatch = (name) => swatch(zonePalette()[zoneColour(name)]);

/**
 * A zone that was open when the page's time began has been cut to that time.
 * @param {Lane} lane
 * @param {number} entry
 */
const beganEarlier = ({ sheet, source: { facts } }, entry) =>
  sheet.begin[entry] <= facts.offset + facts.begin;

/**
 * Whether the page holds only a part of a zone, so that its length is not known.
 * @param {Lane} lane
 * @param {number} entry
 */
const isPartial = (lane, entry) =>
  beganEarlier(lane, entry) || OPEN_ENDINGS.some((ending) => lane.sheet.endings[ending][entry]);

/**
 * @param {Lane} lane
 * @param {number} entry
 */
export function describeZone(lane, entry) {
  const { sheet, source, row, depth } = lane;
  const least = isPartial(lane, entry) ? "at least " : "";
  const before = beganEarlier(lane, entry) ? "before " : "";
  const [name, ...outer] = framesOf(source, sheet.tag[entry]).map((at) => zoneName(source, at));
  const [count, wall] = [sheet.count[entry], sheet.weight[entry]];
  const from = showMoment(sheet.begin[entry], (sheet.end[entry] - sheet.begin[entry]) / 10);
  const hasCpu = depth > 0 && row?.kind !== GPU_ROW;
  const times = hasCpu
    ? `${showTime(wall)} wall, ${showTime(sheet.cpu[entry])} CPU`
    : `${showTime(wall)} ${depth ? "on the GPU" : "under this name"}`;
  const joined = `${showCount(count)} joined, the longest ${showTime(sheet.longest[entry])}`;
  const endings = ENDING_TEXTS.flatMap((text, ending) => {
    const some = sheet.endings[ending][entry];
    const tag = ending === FAILED ? "p.error" : "p.warning";
    return ending && some ? make(tag, count > 1 ? `${showCount(some)} ${text}` : text) : [];
  });
  return [
    make("p", zoneSwatch(name), make("b", name), ` ${least}${times}, from ${before}${from}`),
    ...(count > 1 ? [make("p", joined)] : []),
    ...endings,
    ...(outer.length ? [make("p.faint", `in ${outer.slice(0, 8).reverse().join(" > ")}`)] : []),
  ];
}

/**
 * Describes the zones in the time of one pixel. Empty if there are none.
 * @param {Lane} lane
 * @param {Range} pixel
 */
export function describeZones(lane, pixel) {
  /** @type {Map<number, number[]>} */
  const byPath = new Map();
  const { tag, longest, endings } = lane.sheet;
  eachEntry(lane, pixel, (entry) => {
    if (!byPath.get(tag[entry])?.push(entry)) byPath.set(tag[entry], [entry]);
  });
  /** @type {(a: number, b: number) => number} what failed comes first, then the longest */
  const order = (a, b) => endings[FAILED][b] - endings[FAILED][a] || longest[b] - longest[a];
  const leaders = [...byPath.values()].map((entries) => entries.sort(order)[0]).sort(order);
  const shown = leaders.slice(0, MOST_IN_A_PIXEL);
  const rest = [...byPath.values()].flat().filter((entry) => !shown.includes(entry));
  const others = rest.reduce((sum, entry) => sum + lane.sheet.count[entry], 0);
  return [
    ...shown.flatMap((entry) => describeZone(lane, entry)),
    ...(others ? [make("p.faint", `and ${showCount(others)} more here; zoom in to see them`)] : []),
  ];
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room in pixels
 */
export function fitted(context, text, room) {
  const { width } = context.measureText(text);
  if (width <= room) return text;
  const letters = [...text];
  const kept = Math.floor((letters.length * (room - 12)) / width);
  return kept > 0 ? `${letters.slice(0, kept).join("")}…` : "";
}

/**
 * Draws edges, names and marks of errors over a lane's band.
 * @param {CanvasRenderingContext2D} context
 * @param {Lane} lane
 * @param {{top: number, width: number, height: number}} band
 */
export function annotateLane(context, lane, { top, width, height }) {
  const { begin, end, mixed, tag, weight, endings } = lane.sheet;
  const scale = width / (view.range.end - view.range.begin);
  const failures = new Set();
  eachEntry(lane, view.range, (entry) => {
    const left = Math.max((begin[entry] - view.range.begin) * scale, 0);
    const right = Math.min((end[entry] - view.range.begin) * scale, width);
    if (endings[FAILED][entry]) failures.add(Math.round(right));
    if (mixed[entry] || lane.row?.members || right - left < LEAST_BOX) return;
    if (right < width) context.clearRect(Math.round(right) - 1, top, 1, height);
    if (right - left < LEAST_NAMED_BOX) return;
    const [name, room] = [zoneName(lane.source, tag[entry]), right - left - 8];
    const timed = `${name}  ${isPartial(lane, entry) ? "≥ " : ""}${showTime(weight[entry])}`;
    const text = context.measureText(timed).width <= room ? timed : fitted(context, name, room);
    context.fillText(text, left + 4, top + height / 2 + 0.5, room);
  });
  if (!failures.size) return;
  context.save();
  context.fillStyle = themeColour("error");
  for (const x of failures) context.fillRect(x - 3, top, 3, height);
  context.restore();
}
