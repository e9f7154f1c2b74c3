// The frames, counters and log of all inputs; src/view/annotations.h has the format.
import { firstWhere, onData, sheets } from "./data.js";
import { nameAt } from "./lanes.js";
import { entityLabel } from "./words.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {{begin: number, end: number, count: number, worst: Range, tid: number}} FrameRun */
/** @typedef {{sheet: Sheet, runs: FrameRun[], worst: Range, widest: number}} Frames */
/** @typedef {{sheet: Sheet, name: string, values: number[][]}} Gauge */
/** @typedef {{row?: Row, time: number, speaker: string, text: string}} LogLine */

export const annotations = {
  frames: /** @type {Frames[]} */ ([]),
  gauges: /** @type {Gauge[]} */ ([]),
  log: /** @type {LogLine[]} */ ([]),
};

/** @param {Range} range */
export const lengthOf = (range) => range.end - range.begin;

/**
 * With several inputs, says which is meant.
 * @param {Sheet} sheet
 * @param {string} name
 */
export const nameIn = (sheet, name) => (sheets.length > 1 ? `${name} · ${sheet.facts.path}` : name);

/**
 * @param {Sheet} sheet
 * @returns {Frames}
 */
function readFrames(sheet) {
  const runs = [];
  let at = 0;
  const next = () => sheet.frames[at++];
  for (let time = 0; at < sheet.frames.length;) {
    time += next();
    const [end, length, count] = [sheet.facts.offset + time, next(), next()];
    const [worst, worstEnd] = count > 1 ? [next(), end - next()] : [length, end];
    runs.push({
      begin: end - length,
      end,
      count,
      worst: { begin: worstEnd - worst, end: worstEnd },
      tid: next(),
    });
  }
  const widest = runs.reduce((most, run) => Math.max(most, lengthOf(run)), 0);
  const { worst = 0, worstEnd = 0 } = sheet.facts.frames ?? {};
  const end = sheet.facts.offset + worstEnd;
  return { sheet, runs, widest, worst: { begin: end - worst, end } };
}

/** @param {FrameRun[]} runs at least one */
export function worstRun(runs) {
  return runs.reduce((most, run) => (lengthOf(run.worst) >= lengthOf(most.worst) ? run : most));
}

/**
 * The frames of several processes may overlap, so only the ends are in order.
 * @param {Frames} frames
 * @param {Range} range
 */
export function runsIn({ runs, widest }, range) {
  const first = firstWhere(0, runs.length, (at) => runs[at].end > range.begin);
  const limit = firstWhere(first, runs.length, (at) => runs[at].end > range.end + widest);
  return runs.slice(first, limit).filter((run) => run.begin < range.end);
}

/**
 * A counter's values in a range, or null if it had none yet.
 * @param {Gauge} gauge
 * @param {Range} range
 */
export function valuesIn({ sheet, values }, range) {
  const [from, to] = [range.begin - sheet.facts.offset, range.end - sheet.facts.offset];
  if (from > sheet.facts.end || values[0][0] > to) return null;
  const first = Math.max(firstWhere(0, values.length, (at) => values[at][0] > from) - 1, 0);
  const found = { low: Infinity, high: -Infinity, last: 0 };
  for (let at = first; at < values.length && values[at][0] <= to; at++) {
    const [, last, until = -1, low, high] = values[at];
    found.low = Math.min(found.low, until >= from ? low : last);
    found.high = Math.max(found.high, until >= from ? high : last);
    found.last = last;
  }
  return found;
}

/** @param {Sheet} sheet */
function readLog(sheet) {
  const { log = [], offset } = sheet.facts;
  const rows = new Map(sheet.rows.map((row) => [row.entity, row]));
  const label = entityLabel(log.map(([, entity]) => entity));
  return log.map(([since, entity, text]) => {
    const [row, time] = [rows.get(entity), offset + since];
    const speaker = [row && nameAt(row, time), label(entity)].filter(Boolean).join(" · ");
    return { row, time, speaker, text };
  });
}

export function readLogs() {
  annotations.log = sheets.flatMap(readLog).sort((a, b) => a.time - b.time);
}

onData(() => {
  annotations.frames = sheets.filter((sheet) => sheet.facts.frames).map(readFrames);
  annotations.gauges = sheets.flatMap((sheet) =>
    (sheet.facts.gauges ?? []).map(({ name, values }) => ({
      sheet,
      name: nameIn(sheet, name),
      values,
    })),
  );
  readLogs();
});
