// The ways from a frame, a zone or a line of the log to its place in the timeline.
import { checkReach } from "./banners.js";
import { extent } from "./data.js";
import { keepLogLine, keepZone } from "./kept.js";
import { reveal } from "./labels.js";
import { lineByKey } from "./lines.js";
import { lengthOf } from "./annotations.js";
import { changeView, view } from "./state.js";
import { markMoment } from "./timeline.js";

const JUMP_MARGIN = 0.15; // of the length, on each side
const AROUND_A_LINE = 1 / 20; // of the whole, at most

/** @param {import("./state.js").Range} range */
export function goToRange(range) {
  if (!checkReach(range)) return;
  const margin = lengthOf(range) * JUMP_MARGIN;
  const selection = { begin: Math.max(range.begin, extent.begin), end: range.end };
  changeView({
    range: { begin: selection.begin - margin, end: range.end + margin },
    selection: lengthOf(selection) > 0 ? selection : null,
  });
}

/** @param {import("./data.js").Row | undefined} row */
function revealRow(row) {
  const line = lineByKey.get(row?.key ?? "");
  if (line) reveal(line);
}

/**
 * Goes to the longest zone of an entry.
 * @param {{lane: import("./lanes.js").Lane, entry: number}} place
 */
export function goToZone({ lane, entry }) {
  const begin = lane.sheet.longestBegin[entry];
  revealRow(lane.row);
  goToRange({ begin, end: begin + lane.sheet.longest[entry] });
  keepZone({ lane, entry });
}

/** @param {import("./annotations.js").LogLine} line */
export function goToLogLine(line) {
  const { row, time } = line;
  const half = Math.min(lengthOf(view.range), lengthOf(extent) * AROUND_A_LINE) / 2;
  if (checkReach({ begin: time, end: time })) {
    revealRow(row);
    changeView({ range: { begin: time - half, end: time + half }, selection: null });
  }
  markMoment(time);
  keepLogLine(line);
}
