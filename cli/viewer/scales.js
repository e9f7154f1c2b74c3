// The time axis, and the counter tracks under it.
import { sheets } from "./data.js";
import { byId, prepareCanvas, themeColour } from "./dom.js";
import { showBytes, showCount, showMoment } from "./format.js";
import { view } from "./state.js";

export const AXIS_HEIGHT = 22;
const TRACK_HEIGHT = 30;
const MOST_TRACKS = 4;
const TICK_SPACING = 110; // pixels, at least

/** The inputs take turns, so that each gets its first counters shown. */
const counterTracks = sheets
  .flatMap(({ facts }) =>
    (facts.counters ?? []).map((counter, rank) => ({ ...counter, facts, rank })),
  )
  .sort((a, b) => a.rank - b.rank)
  .slice(0, MOST_TRACKS);

/** @typedef {(typeof counterTracks)[number]} Track */

/**
 * The highest value from one time to another, or 0 outside the input.
 * @param {Track} track
 * @param {number} from
 * @param {number} to
 */
function highest({ values, facts }, from, to) {
  /** @param {number} time */
  const slot = (time) =>
    Math.floor(((time - facts.offset - facts.begin) / (facts.end - facts.begin)) * values.length);
  let most = 0;
  for (let at = Math.max(slot(from), 0); at <= Math.min(slot(to), values.length - 1); at++)
    most = Math.max(most, values[at]);
  return most;
}

/**
 * @param {Track} track
 * @param {number} value
 */
function showValue(track, value) {
  return track.unit === "bytes" ? showBytes(value) : showCount(value);
}

/**
 * What a track says at a point, or nothing.
 * @param {number} y from the top of the axis
 * @param {number} time
 */
export function counterAt(y, time) {
  const track = counterTracks[Math.floor((y - AXIS_HEIGHT) / TRACK_HEIGHT)];
  if (!track) return "";
  const value = highest(track, time, time);
  const isUnread = track.unit === "bytes" && !value; // no heap is empty
  return `${track.name}: ${isUnread ? "no reading here" : showValue(track, value)}`;
}

/** @param {number} least nanoseconds between two ticks */
function tickStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5].map((digit) => digit * power).find((step) => step >= least) ?? 10 * power;
}

/**
 * @param {CanvasRenderingContext2D} context with 0 at the start of the range
 * @param {number} width
 */
function drawAxis(context, width) {
  const { begin, end } = view.range;
  const step = tickStep(((end - begin) * TICK_SPACING) / Math.max(width, 1));
  context.fillStyle = themeColour("faint");
  for (
    let tick = Math.ceil(begin / step), count = 0;
    tick * step < end && count < width;
    tick++, count++
  ) {
    const x = Math.round(((tick * step - begin) / (end - begin)) * width);
    const label = showMoment(tick * step, step);
    context.fillRect(x, 4, 1, AXIS_HEIGHT - 6);
    if (x + 4 + context.measureText(label).width < width)
      context.fillText(label, x + 4, AXIS_HEIGHT / 2);
  }
}

/**
 * @param {CanvasRenderingContext2D} context with 0 at the track's top left
 * @param {Track} track
 * @param {number} labelWidth
 * @param {number} width
 */
function drawTrack(context, track, labelWidth, width) {
  const { begin, end } = view.range;
  const step = (end - begin) / width;
  const peak = highest(track, begin, end);
  const height = TRACK_HEIGHT - 4;
  context.fillStyle = themeColour("accent");
  context.globalAlpha = 0.45;
  for (let x = 0; x < width && peak; x++) {
    const bar = (height * highest(track, begin + x * step, begin + (x + 1) * step)) / peak;
    context.fillRect(x, height - bar, 1, bar);
  }
  context.globalAlpha = 1;
  const scale = `≤ ${showValue(track, peak)}`;
  const room = context.measureText(scale).width + 6;
  context.fillStyle = themeColour("faint");
  context.fillText(scale, -room, height / 2);
  context.fillStyle = themeColour("text");
  context.fillText(track.name, 10 - labelWidth, height / 2, labelWidth - room - 16);
}

export function drawScales() {
  const { context, width } = prepareCanvas(
    "scales",
    AXIS_HEIGHT + counterTracks.length * TRACK_HEIGHT,
  );
  const labelWidth = byId("labels").offsetWidth;
  context.translate(labelWidth, 0);
  drawAxis(context, width - labelWidth);
  context.translate(0, AXIS_HEIGHT + 2);
  for (const track of counterTracks) {
    drawTrack(context, track, labelWidth, width - labelWidth);
    context.translate(0, TRACK_HEIGHT);
  }
}
