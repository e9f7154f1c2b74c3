// Reads zones and given names; src/view/zones.h has the format. A lane is one depth of one row. An
// entry in it is one zone, or several that were joined.
import { onData, pieceAfter, sheets } from "./data.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {ReturnType<typeof newEntries>} Entries */

/**
 * @typedef {object} Lane
 * @property {Sheet} source
 * @property {Row | undefined} row none for zones that are only summed
 * @property {Entries} sheet named as a row's, so that a band can paint either
 * @property {number} depth from 1; 0 for given names
 * @property {number} first its entries
 * @property {number} limit
 * @property {number[]} totals by colour
 */

export const ZONE_COLOURS = 8;
export const ENDINGS = ["closed", "failed", "unbalanced", "unfinished", "cut"];

/** @type {Lane[]} */
export const allLanes = [];

/** @type {Map<Row | undefined, Lane[]>} */
const lanesByRow = new Map();

/** @param {Row} row */
export const lanesOf = (row) => lanesByRow.get(row) ?? [];

/**
 * @param {Sheet} sheet
 * @param {number} path
 */
export function zoneName(sheet, path) {
  return sheet.facts.functions?.[sheet.stacks[3 * path + 1]][0] ?? "";
}

/**
 * A thread's name, or the one that the program had given a coroutine at some time.
 * @param {Row} row
 * @param {number} time
 */
export function nameAt(row, time) {
  const lane = lanesOf(row).find(({ depth }) => !depth);
  if (!lane) return row.label;
  const entry = pieceAfter(lane, time - 1);
  const isKnown = entry < lane.limit && lane.sheet.begin[entry] <= time && !lane.sheet.mixed[entry];
  return isKnown ? zoneName(row.sheet, lane.sheet.tag[entry]) : "";
}

/** @param {string} text */
export function hashOf(text) {
  let hash = 2166136261;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return hash >>> 0;
}

/** @type {Map<string, number>} */
const colourByName = new Map();

/**
 * Names take the colours in turn, so that a few all differ, and keep them when the data changes.
 * @param {string} name
 */
export function zoneColour(name) {
  const colour = colourByName.get(name) ?? colourByName.size % ZONE_COLOURS;
  colourByName.set(name, colour);
  return colour;
}

/**
 * @param {number} room
 * @param {number} paths
 */
function newEntries(room, paths) {
  const numbers = () => new Float64Array(room);
  return {
    begin: numbers(),
    end: numbers(),
    reach: numbers(), // the latest end so far in the lane
    weight: numbers(), // wall time
    cpu: numbers(),
    count: numbers(),
    longest: numbers(),
    longestBegin: numbers(),
    endings: ENDINGS.map(numbers),
    tag: new Uint32Array(room), // the path
    mixed: new Uint8Array(room),
    stateOf: new Uint8Array(paths), // the colour
    pixels: new Uint32Array(),
  };
}

/**
 * @param {Lane} lane
 * @param {() => number} next
 */
function readLane({ sheet: entries, source, first, limit, totals }, next) {
  const { offset } = source.facts;
  for (let at = first, begin = 0, reach = 0; at < limit; at++) {
    const path = (entries.tag[at] = next());
    begin += next();
    const length = next();
    entries.begin[at] = offset + begin;
    entries.end[at] = offset + begin + length;
    entries.reach[at] = reach = Math.max(reach, entries.end[at]);
    entries.cpu[at] = next();
    for (let mask = next(), ending = 0; mask; mask >>= 1, ending++)
      if (mask & 1) entries.count[at] += entries.endings[ending][at] = next();
    const isJoined = entries.count[at] > 1;
    entries.mixed[at] = +isJoined;
    entries.weight[at] = isJoined ? next() : length;
    entries.longest[at] = isJoined ? next() : length;
    entries.longestBegin[at] = entries.begin[at] + (isJoined ? next() : 0);
    entries.stateOf[path] = zoneColour(zoneName(source, path));
    totals[entries.stateOf[path]] += entries.weight[at];
  }
}

/**
 * @param {Sheet} source
 * @param {number[]} numbers
 * @param {boolean} areNames
 */
function readLanes(source, numbers, areNames) {
  const LEAST_NUMBERS = 6; // of an entry
  const sheet = newEntries(Math.floor(numbers.length / LEAST_NUMBERS), source.stacks.length / 3);
  let [at, limit] = [0, 0];
  const next = () => numbers[at++];
  while (at < numbers.length) {
    const [row, depth, first] = [source.rows[next() - 1], next(), limit];
    limit += next();
    const totals = Array(ZONE_COLOURS).fill(0);
    const lane = { source, row, sheet, depth: areNames ? 0 : depth, first, limit, totals };
    readLane(lane, next);
    allLanes.push(lane);
    if (!lanesByRow.get(row)?.push(lane)) lanesByRow.set(row, [lane]);
  }
  numbers.length = 0;
}

onData(() => {
  allLanes.length = 0;
  lanesByRow.clear();
  for (const sheet of sheets) {
    readLanes(sheet, sheet.names, true);
    readLanes(sheet, sheet.zones, false);
  }
});
