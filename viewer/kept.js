// The details that a click keeps in the side panel. `view.kept` says where the click was, so that a
// link shows them too.
import { annotations } from "./annotations.js";
import { describeStates, rowName } from "./details.js";
import { make } from "./dom.js";
import { showMoment } from "./format.js";
import { allLanes } from "./lanes.js";
import { lineByKey, shownRows } from "./lines.js";
import { changeView, view } from "./state.js";
import { describeZone, describeZones } from "./zones.js";

/** @typedef {import("./lanes.js").Lane} Lane */

/** @param {Lane} lane */
const laneKey = ({ row, depth }) => `${row?.key ?? ""}@${depth}`;

/** @param {string} key */
const laneWithKey = (key) => allLanes.find((lane) => laneKey(lane) === key);

/** @param {...(string | number)} place */
const keep = (...place) => changeView({ kept: place.map(String), source: "", side: true });

/**
 * @param {import("./lines.js").Line} line
 * @param {import("./state.js").Range} pixel
 */
export function keepPixel({ lane, key }, { begin, end }) {
  keep(lane ? "lane" : "state", lane ? laneKey(lane) : key, Math.floor(begin), Math.ceil(end));
}

/** @param {{lane: Lane, entry: number}} place */
export const keepZone = ({ lane, entry }) => keep("zone", laneKey(lane), entry - lane.first);

/** @param {import("./annotations.js").LogLine} line */
export function keepLogLine(line) {
  const together = annotations.log.filter(({ time }) => time === line.time);
  keep("log", "", line.time, Math.max(together.indexOf(line), 0));
}

/** @type {Record<string, (key: string, first: number, second: number) => [string, Node[]]>} */
const KEPT_KINDS = {
  state(key, begin, end) {
    const line = lineByKey.get(key);
    return [
      "State",
      line ? describeStates(line.label, shownRows(line), { begin, end }, false) : [],
    ];
  },
  lane(key, begin, end) {
    const lane = laneWithKey(key);
    const zones = lane ? describeZones(lane, { begin, end }) : [];
    const owner = lane?.row && zones.length ? [make("p.faint", rowName(lane.row))] : [];
    return [lane?.depth ? "Zone" : "Name", [...owner, ...zones]];
  },
  zone(key, place) {
    const lane = laneWithKey(key);
    const isThere =
      lane && Number.isInteger(place) && place >= 0 && lane.first + place < lane.limit;
    return ["Longest zone", isThere ? describeZone(lane, lane.first + place) : []];
  },
  log(_, moment, rank) {
    const line = annotations.log.filter(({ time }) => time === moment).at(rank);
    if (!line) return ["Log", []];
    const about = make("p.faint", `${showMoment(moment, 1e3)} · ${line.speaker}`);
    return ["Log", [about, make("p.note", line.text)]];
  },
};

/** Empty if nothing is kept, or if the page no longer holds it. */
export function describeKept() {
  const [kind, key, first, second] = view.kept;
  if (!Object.hasOwn(KEPT_KINDS, kind)) return [];
  const [heading, content] = KEPT_KINDS[kind](key, Number(first), Number(second));
  return content.length ? [make("h2", heading), ...content] : [];
}
