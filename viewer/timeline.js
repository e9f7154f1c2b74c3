// The statemap's canvas, with the selection and the mark that lie over it.
import { offerDetail } from "./banners.js";
import { byId, prepareCanvas, themeColour } from "./dom.js";
import { showMoment, showTime } from "./format.js";
import { drawLabels, LINE_HEIGHT } from "./labels.js";
import { isFolded, shownRows } from "./lines.js";
import { asPixels, zonePalette } from "./palette.js";
import { markPauses, pausesIn } from "./pauses.js";
import { Band } from "./raster.js";
import { invalidate, view } from "./state.js";
import { annotateLane } from "./zones.js";

/** @typedef {import("./lines.js").Line} Line */

const BAND_GAP = 2;
const PAUSE_HEIGHT = 5;

let markedMoment = -1;

export const markedTime = () => markedMoment;

/** @param {number} time at which a line is drawn down the timeline, or -1 */
export function markMoment(time) {
  markedMoment = time;
  invalidate("mark");
}

/**
 * The rows whose states a line shows. An open group leaves that to its members.
 * @param {Line} line
 */
export function drawnRows(line) {
  return line.children.length && !isFolded(line) ? [] : shownRows(line);
}

/** @param {number} clientX */
export function timeAt(clientX) {
  const { left, width } = byId("states").getBoundingClientRect();
  return view.range.begin + ((clientX - left) / width) * (view.range.end - view.range.begin);
}

/** @param {number} time */
export function xOf(time) {
  return (
    ((time - view.range.begin) / (view.range.end - view.range.begin)) * byId("states").clientWidth
  );
}

/**
 * Dead states are not drawn, so a failure gets a mark of its own, which the right edge never cuts.
 * @param {CanvasRenderingContext2D} context
 * @param {Line} line
 * @param {number} top
 */
function markFailures(context, line, top) {
  for (const row of drawnRows(line)) {
    if (!row.failed || row.members || row.limit === row.first) continue;
    const end = row.sheet.end[row.limit - 1];
    if (end > view.range.end) continue;
    const last = xOf(view.range.end) - context.measureText("✕").width;
    context.fillText("✕", Math.min(xOf(end) + 1, last), top + LINE_HEIGHT / 2);
  }
}

/**
 * The pauses of the rows that a line shows.
 * @param {import("./data.js").Row[]} rows of one sheet
 */
function pausesOf(rows) {
  const shown = new Set(rows.map(({ index }) => index));
  return pausesIn(rows[0].sheet, view.range).filter((pause) =>
    pause.rows.some((row) => shown.has(row)),
  );
}

/**
 * @param {Line[]} lines
 * @param {number} offset of the first, in pixels; 0 or less
 */
function drawBands(lines, offset) {
  const { context, width, scale } = prepareCanvas("states");
  const band = new Band(Math.max(Math.round(width * scale), 1), view.range);
  const image = new ImageData(band.width, Math.round((LINE_HEIGHT - BAND_GAP) * scale));
  const pixels = new Uint32Array(image.data.buffer);
  const zonePixels = asPixels(zonePalette());
  context.fillStyle = themeColour("text");
  lines.forEach((line, index) => {
    const rows = drawnRows(line);
    const top = offset + index * LINE_HEIGHT;
    if (!rows.length) return;
    const { lane } = line;
    if (lane) lane.sheet.pixels = zonePixels;
    if (lane) band.paint([lane], pixels.fill(0), image.height, 1);
    else band.paintRows(rows, pixels.fill(0), image.height);
    context.putImageData(image, 0, Math.round((top + BAND_GAP / 2) * scale));
    if (!lane)
      markPauses(context, pausesOf(rows), { top: top + BAND_GAP / 2, width, height: PAUSE_HEIGHT });
    if (!lane) markFailures(context, line, top);
    else
      annotateLane(context, lane, {
        top: top + BAND_GAP / 2,
        width,
        height: LINE_HEIGHT - BAND_GAP,
      });
  });
  if (!lines.length)
    context.fillText(view.search ? "Nothing matches the search." : "There are no states.", 8, 16);
  const kinds = [...band.coarse].map((sheet) => ("facts" in sheet ? "states" : "zones"));
  offerDetail([...new Set(kinds)], view.range);
}

export function drawTimeline() {
  const { lines, offset } = drawLabels();
  drawBands(lines, offset);
}

export function describeRange() {
  const { range, selection } = view;
  const step = (range.end - range.begin) / 200;
  const span = `${showMoment(range.begin, step)} to ${showMoment(range.end, step)}`;
  byId("range").textContent = byId("range").title =
    `${span} (${showTime(range.end - range.begin)})`;
  byId("measure").textContent = selection
    ? `${showTime(selection.end - selection.begin)} selected`
    : "";
  byId("zoom-selection").hidden = !selection;
}

export function drawSelection() {
  const { range, selection } = view;
  byId("moment").hidden = markedMoment < range.begin || markedMoment > range.end;
  byId("moment").style.left = `${byId("labels").offsetWidth + xOf(markedMoment)}px`;
  byId("selection").hidden =
    !selection || selection.end < range.begin || selection.begin > range.end;
  if (!selection) return;
  const left = xOf(Math.max(selection.begin, range.begin));
  byId("selection").style.left = `${byId("labels").offsetWidth + left}px`;
  byId("selection").style.width = `${xOf(Math.min(selection.end, range.end)) - left}px`;
}
