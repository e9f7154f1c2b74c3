// The time axis, and the layout of the tracks under it.
import { byId, prepareCanvas, themeColour } from "./dom.js";
import { showMoment } from "./format.js";
import { view } from "./state.js";
import { listTracks } from "./tracks.js";
import { fitted } from "./zones.js";

/** @typedef {import("./tracks.js").Track} Track */

export const AXIS_HEIGHT = 22;
const TICK_SPACING = 110; // pixels, at least
const TRACKS_SHARE = 0.55; // of the timeline's height; more tracks are made lower
const LEAST_ROWS_HEIGHT = 100; // tracks that would leave less are folded, unless they are asked for
const LEAST_TRACK_HEIGHT = 13;

/** @type {{track: Track, top: number, height: number}[]} */
let placedTracks = [];

/** @param {number} y from the top of the axis */
export function trackAt(y) {
  return placedTracks.find(({ top, height }) => y >= top && y < top + height)?.track;
}

/** @param {number} count of tracks */
function areTracksOpen(count) {
  const room = byId("timeline").clientHeight - AXIS_HEIGHT - LEAST_ROWS_HEIGHT;
  const isOpen = view.tracks ? view.tracks === "open" : count * LEAST_TRACK_HEIGHT <= room;
  const button = byId("fold-tracks");
  button.hidden = !count;
  button.setAttribute("aria-expanded", `${isOpen}`);
  return isOpen;
}

/** Returns the height of all. */
function placeTracks() {
  const all = listTracks();
  const tracks = areTracksOpen(all.length) ? all : [];
  const wanted = tracks.reduce((sum, track) => sum + track.height, 0);
  const { clientHeight } = byId("timeline");
  const room =
    Math.min(clientHeight * TRACKS_SHARE, clientHeight - LEAST_ROWS_HEIGHT) - AXIS_HEIGHT;
  const scale = Math.min(room / wanted, 1);
  let bottom = AXIS_HEIGHT;
  placedTracks = tracks.map((track) => {
    const height = Math.max(Math.floor(track.height * scale), LEAST_TRACK_HEIGHT);
    return { track, height, top: (bottom += height) - height };
  });
  return bottom;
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
  context.fillStyle = themeColour("panel");
  context.fillRect(0, 0, width, AXIS_HEIGHT);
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
 * @param {{labelWidth: number, width: number, height: number}} size
 */
function drawTrack(context, track, { labelWidth, width, height }) {
  context.fillStyle = themeColour("accent");
  context.globalAlpha = 0.45;
  const scale = track.draw(context, width, height);
  context.globalAlpha = 1;
  const room = context.measureText(scale).width + 6;
  const nameRoom = labelWidth - room - 16;
  context.fillStyle = themeColour("faint");
  context.fillText(scale, -room, height / 2);
  context.fillStyle = themeColour("text");
  context.fillText(
    fitted(context, track.name, nameRoom * 1.3),
    10 - labelWidth,
    height / 2,
    nameRoom,
  );
}

export function drawScales() {
  const canvas = prepareCanvas("scales", placeTracks());
  const { context } = canvas;
  const labelWidth = byId("labels").offsetWidth;
  const width = Math.max(canvas.width - labelWidth, 1);
  context.translate(labelWidth, 0);
  drawAxis(context, width);
  context.translate(0, AXIS_HEIGHT + 2);
  for (const { track, height } of placedTracks) {
    drawTrack(context, track, { labelWidth, width, height: height - 4 });
    context.translate(0, height);
  }
}
