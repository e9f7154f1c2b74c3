// The tracks under the time axis: frames, luaprof's counters, the program's, and its log.
import { firstWhere, sheets } from "./data.js";
import { make, themeColour } from "./dom.js";
import { showBytes, showCount, showMoment, showNumber, showTime } from "./format.js";
import { goToLogLine, goToRange } from "./jumps.js";
import { annotations, lengthOf, nameIn, runsIn, valuesIn, worstRun } from "./annotations.js";
import { markPauses, pausesIn } from "./pauses.js";
import { changeView, toggled, view } from "./state.js";
import { counterLabel } from "./words.js";

/** @typedef {import("./state.js").Range} Range */

/**
 * @typedef {object} Track
 * @property {string} name
 * @property {number} height
 * @property {(context: CanvasRenderingContext2D, width: number, height: number) => string} draw
 *   with 0 at the top left of the range; returns its scale
 * @property {(pixel: Range) => Node[]} describe
 * @property {(pixel: Range) => void} [click]
 */

const TRACK_HEIGHT = 30;
const FRAMES_HEIGHT = 56;
const LOG_HEIGHT = 16;
const MOST_TRACKS = 4; // of luaprof's own counters
const FIRST_GAUGES = 3; // the program's counters that have a track at first
const SLOW_FRAME = 1.5; // times the median
const LINES_IN_A_TOOLTIP = 5;

/**
 * @param {number} x
 * @param {number} width
 */
function pixelAt(x, width) {
  const step = lengthOf(view.range) / width;
  return { begin: view.range.begin + x * step, end: view.range.begin + (x + 1) * step };
}

/**
 * @param {number} time
 * @param {number} width
 */
const columnOf = (time, width) => ((time - view.range.begin) / lengthOf(view.range)) * width;

/**
 * @param {import("./data.js").Sheet} sheet
 * @param {{name: string, unit: string, values: number[]}} counter
 * @returns {Track}
 */
function counterTrack(sheet, { name, unit, values }) {
  const { facts } = sheet;
  const label = nameIn(sheet, counterLabel(sheet, name));
  const process = Number(/^Lua heap (\d+)/.exec(name)?.[1]);
  /** @param {Range} range */
  const pauses = (range) => pausesIn(sheet, range).filter(({ pid }) => pid === process);
  const show = unit === "bytes" ? showBytes : showCount;
  /** @param {number} time */
  const slot = (time) =>
    Math.floor(((time - facts.offset - facts.begin) / (facts.end - facts.begin)) * values.length);
  /** @param {Range} range 0 outside the input */
  const highest = ({ begin, end }) =>
    Math.max(0, ...values.slice(Math.max(slot(begin), 0), Math.max(slot(end) + 1, 0)));
  return {
    name: label,
    height: TRACK_HEIGHT,
    draw(context, width, height) {
      const peak = highest(view.range);
      for (let x = 0; x < width && peak; x++) {
        const bar = (height * highest(pixelAt(x, width))) / peak;
        context.fillRect(x, height - bar, 1, bar);
      }
      markPauses(context, pauses(view.range), { top: 0, width, height });
      return unit === "bytes" && !peak ? "no reading" : `≤ ${show(peak)}`;
    },
    describe(pixel) {
      const value = highest(pixel);
      const isUnread = unit === "bytes" && !value; // no heap is empty
      const longest = Math.max(0, ...pauses(pixel).map(lengthOf));
      return [
        make("p", `${label}: ${isUnread ? "no reading here" : show(value)}`),
        ...(longest ? [make("p", `The collector ran for ${showTime(longest)}.`)] : []),
      ];
    },
  };
}

/**
 * @param {import("./annotations.js").Gauge} gauge
 * @returns {Track}
 */
function gaugeTrack(gauge) {
  return {
    name: gauge.name,
    height: TRACK_HEIGHT,
    draw(context, width, height) {
      const all = valuesIn(gauge, view.range);
      if (!all) return "";
      const [bottom, top] = [Math.min(all.low, 0), Math.max(all.high, 0)];
      /** @param {number} value halved, since the difference of two may be too large for a number */
      const yOf = (value) => (height - 1) * ((top / 2 - value / 2) / (top / 2 - bottom / 2 || 1));
      const zero = top === bottom ? height - 1 : yOf(0);
      for (let x = 0; x < width; x++) {
        const here = valuesIn(gauge, pixelAt(x, width));
        if (!here) continue;
        const [high, low] = top === bottom ? [zero, zero] : [yOf(here.high), yOf(here.low)];
        context.globalAlpha = 0.25;
        context.fillRect(x, Math.min(high, zero), 1, Math.max(low, zero) - Math.min(high, zero));
        context.globalAlpha = 0.9;
        context.fillRect(x, high, 1, low - high + 1);
      }
      const highest = showNumber(all.high, 5);
      return all.low < 0 ? `${showNumber(all.low, 5)} to ${highest}` : `≤ ${highest}`;
    },
    describe(pixel) {
      const here = valuesIn(gauge, pixel);
      const values = here ? [...new Set([here.low, here.high])].map((v) => showNumber(v)) : [];
      return [make("p", `${gauge.name}: ${values.join(" to ") || "not set here"}`)];
    },
  };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number[]} percentiles
 * @param {number} width
 * @param {(time: number) => number} yOf
 */
function drawPercentiles(context, [median, , rare], width, yOf) {
  /** @type {[string, number][]} */
  const levels = [
    ["median", median],
    ["99%", rare],
  ];
  let floor = yOf(0) - 4; // the labels stand beside the chart, and must not overlap
  context.fillStyle = themeColour("faint");
  for (const [name, time] of levels.filter((level) => yOf(level[1]) >= 0)) {
    const [text, y] = [`${name} ${showTime(time)}`, Math.round(yOf(time))];
    const middle = Math.min(Math.max(y, 4), floor);
    for (let x = 0; x < width; x += 6) context.fillRect(x, y, 3, 1);
    context.fillText(text, -context.measureText(text).width - 6, middle);
    floor = middle - 13;
  }
}

/**
 * Each column shows its worst frame.
 * @param {CanvasRenderingContext2D} context
 * @param {import("./annotations.js").Frames} frames
 * @param {number} width
 * @param {number} height
 */
function drawFrames(context, frames, width, height) {
  const runs = runsIn(frames, view.range);
  if (!runs.length) return "";
  const percentiles = frames.sheet.facts.frames?.percentiles ?? [];
  const peak = lengthOf(worstRun(runs).worst);
  const columns = new Float64Array(width);
  const edges = [];
  for (const run of runs) {
    const left = Math.max(Math.floor(columnOf(run.begin, width)), 0);
    const right = Math.min(Math.max(Math.floor(columnOf(run.end, width)), left + 1), width);
    for (let x = left; x < right; x++) columns[x] = Math.max(columns[x], lengthOf(run.worst));
    if (columnOf(run.end, width) - columnOf(run.begin, width) >= 5) edges.push(right);
  }
  /** @param {number} time */
  const yOf = (time) => height * (1 - time / (peak || 1));
  const [usual, slow] = [themeColour("accent"), themeColour("alarm")];
  columns.forEach((time, x) => {
    const isSlow = time > percentiles[0] * SLOW_FRAME;
    const top = Math.min(yOf(time), height - 1);
    [context.fillStyle, context.globalAlpha] = isSlow ? [slow, 0.85] : [usual, 0.45];
    if (time) context.fillRect(x, top, 1, height - top);
  });
  for (const x of edges) context.clearRect(x - 1, 0, 1, height);
  context.globalAlpha = 1;
  drawPercentiles(context, percentiles, width, yOf);
  return percentiles[0] > peak ? `≤ ${showTime(peak)}` : "";
}

/**
 * @param {import("./annotations.js").Frames} frames
 * @returns {Track}
 */
function framesTrack(frames) {
  return {
    name: nameIn(frames.sheet, "frame time"),
    height: FRAMES_HEIGHT,
    draw: (context, width, height) => drawFrames(context, frames, Math.round(width), height),
    describe(pixel) {
      const runs = runsIn(frames, pixel);
      if (!runs.length) return [];
      const { worst } = worstRun(runs);
      const count = runs.reduce((sum, run) => sum + run.count, 0);
      const what = count > 1 ? `The worst of ${showCount(count)} frames:` : "A frame of";
      const from = showMoment(worst.begin, lengthOf(worst) / 10);
      return [
        make("p", `${what} `, make("b", showTime(lengthOf(worst))), `, from ${from}`),
        make("p.faint", "Click to zoom to it."),
      ];
    },
    click(pixel) {
      const runs = runsIn(frames, pixel);
      if (runs.length) goToRange(worstRun(runs).worst);
    },
  };
}

/** @param {number} time */
const logLineAfter = (time) =>
  firstWhere(0, annotations.log.length, (at) => annotations.log[at].time >= time);

/** @param {Range} pixel a mark is thin, so those beside it count too */
function logLinesNear(pixel) {
  const reach = 3 * lengthOf(pixel);
  return annotations.log.slice(logLineAfter(pixel.begin - reach), logLineAfter(pixel.end + reach));
}

/** @type {Track} */
const logTrack = {
  name: "log",
  height: LOG_HEIGHT,
  draw(context, width, height) {
    context.globalAlpha = 1;
    for (let x = 0; x < width; x++) {
      const { begin, end } = pixelAt(x, width);
      if (annotations.log[logLineAfter(begin)]?.time <= end) context.fillRect(x, 1, 2, height - 2);
    }
    return "";
  },
  describe(pixel) {
    const lines = logLinesNear(pixel);
    const rest = lines.length - LINES_IN_A_TOOLTIP;
    return [
      ...lines.slice(0, LINES_IN_A_TOOLTIP).map(({ text }) => make("p", text.slice(0, 300))),
      ...(rest > 0 ? [make("p.faint", `and ${showCount(rest)} more`)] : []),
    ];
  },
  click(pixel) {
    const [line] = logLinesNear(pixel);
    if (line) goToLogLine(line);
  },
};

/** The program's counters that have a track. */
export function trackedGauges() {
  return annotations.gauges.filter(
    ({ name }, rank) => rank < FIRST_GAUGES !== view.gauges.includes(name),
  );
}

/** @param {import("./annotations.js").Gauge} gauge gains or loses its track */
export const flipGauge = ({ name }) => changeView({ gauges: toggled(view.gauges, name) });

export function listTracks() {
  // The inputs take turns, so that each gets its first counters shown.
  const counters = sheets
    .flatMap((sheet) => (sheet.facts.counters ?? []).map((own, rank) => ({ own, sheet, rank })))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, MOST_TRACKS);
  return [
    ...annotations.frames.map(framesTrack),
    ...counters.map(({ sheet, own }) => counterTrack(sheet, own)),
    ...trackedGauges().map(gaugeTrack),
    ...(annotations.log.length ? [logTrack] : []),
  ];
}
