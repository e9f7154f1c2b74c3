// The statemap: labels as elements, states on a canvas. Only the lines in sight exist.
import { extent, sheets } from "./data.js";
import { byId, make, prepareCanvas, themeColour } from "./dom.js";
import { quoteForShell, showMoment, showTime } from "./format.js";
import { isFolded, listLines, shownRows, sortTime } from "./lines.js";
import { asPixels, zonePalette } from "./palette.js";
import { markPauses, pausesIn } from "./pauses.js";
import { Band } from "./raster.js";
import { changeView, toggled, view } from "./state.js";
import { annotateLane } from "./zones.js";

/** @typedef {import("./lines.js").Line} Line */

export const LINE_HEIGHT = 18;
const BAND_GAP = 2;
const PAUSE_HEIGHT = 5;
const INDENT = 12;

/** @type {Line[]} */
let listedLines = [];
let markedMoment = -1;

/** @param {number} time at which a line is drawn down the timeline */
export const markMoment = (time) => (markedMoment = time);

/** @param {number} y from the top of the canvas */
export function lineAt(y) {
  return listedLines.at(Math.max(Math.floor((y + view.scroll) / LINE_HEIGHT), 0));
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
function xOf(time) {
  return (
    ((time - view.range.begin) / (view.range.end - view.range.begin)) * byId("states").clientWidth
  );
}

export function arrangeLines() {
  listedLines = listLines();
  byId("label-list").style.height = `${listedLines.length * LINE_HEIGHT}px`;
}

/**
 * Unfolds and scrolls so that a line is in sight.
 * @param {Line} line
 */
export function reveal(line) {
  changeView({ search: "" });
  for (const group of [...line.ancestors, ...(line.laneLines ? [line] : [])].filter(isFolded))
    changeView({ flipped: toggled(view.flipped, group.key) });
  arrangeLines();
  const top = listedLines.indexOf(line) * LINE_HEIGHT;
  const height = byId("labels").clientHeight;
  const bottom = top + (1 + (line.laneLines?.length ?? 0)) * LINE_HEIGHT;
  changeView({ scroll: bottom > height ? Math.round(top - height / 3) : 0 });
}

/**
 * @param {Line} line
 * @param {number} index
 * @param {Line[]} inSight a row whose group is not among them is named with it
 */
function labelFor(line, index, inSight) {
  const isGroup = line.children.length > 0;
  const isLane = !isGroup && !line.laneLines;
  const canFold = isGroup || Boolean(line.laneLines?.length);
  const arrow = make("span.arrow", canFold ? (isFolded(line) ? "▸" : "▾") : "");
  const note = view.sort && !line.lane ? showTime(sortTime(line)) : line.note;
  const group = line.label ? line.ancestors.at(-1) : undefined;
  const name =
    group && !isGroup && !inSight.includes(group) ? `${line.label} · ${group.label}` : line.label;
  const label = make("div.label", arrow, make("span", name), make("span.faint", note));
  label.classList.toggle("lane", isLane);
  label.style.top = `${index * LINE_HEIGHT}px`;
  label.style.paddingLeft = `${line.ancestors.length * INDENT}px`;
  label.title = line.label;
  label.setAttribute("role", "treeitem");
  label.setAttribute("aria-level", `${line.ancestors.length + 1}`);
  label.setAttribute("aria-selected", `${view.rows.includes(line.key)}`);
  if (canFold) label.setAttribute("aria-expanded", `${!isFolded(line)}`);
  label.onclick = (event) => {
    const isOnly = view.rows.length === 1 && view.rows[0] === line.key;
    if (canFold && event.target === arrow) changeView({ flipped: toggled(view.flipped, line.key) });
    else
      changeView({
        rows: event.ctrlKey || event.metaKey || isOnly ? toggled(view.rows, line.key) : [line.key],
      });
  };
  return label;
}

/** @param {string[]} lacking the kinds of things that lack detail */
function offerDetail(lacking) {
  // The command counts from the earliest input that it names; a window may have left out others.
  const origin = Math.min(...sheets.map(({ facts }) => facts.offset));
  const begin = Math.floor(view.range.begin);
  const files = sheets.map(({ facts }) => quoteForShell(facts.path)).join(" ");
  const command = `luaprof view -o detail.html --begin ${begin - origin}ns --duration ${Math.ceil(view.range.end) - begin}ns ${files}`;
  const isZoomed = view.range.end - view.range.begin < extent.end - extent.begin;
  byId("coarse").hidden = !(lacking.length && isZoomed);
  byId("coarse").replaceChildren(
    `Some ${lacking.join(" and ") || "states"} here are merged. For full detail: `,
    make("code", command),
  );
}

/**
 * Dead states are not drawn, so a failure gets a mark of its own.
 * @param {CanvasRenderingContext2D} context
 * @param {Line} line
 * @param {number} top
 */
function markFailures(context, line, top) {
  for (const row of drawnRows(line)) {
    if (!row.failed || row.members || row.limit === row.first) continue;
    context.fillText("✕", xOf(row.sheet.end[row.limit - 1]) + 1, top + LINE_HEIGHT / 2);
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
    band.paint(lane ? [lane] : rows, pixels.fill(0), image.height, lane ? 1 : 0);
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
  if (!listedLines.length)
    context.fillText(view.search ? "Nothing matches the search." : "There are no states.", 8, 16);
  const kinds = [...band.coarse].map((sheet) => ("facts" in sheet ? "states" : "zones"));
  offerDetail([...new Set(kinds)]);
}

export function drawTimeline() {
  const labels = byId("labels");
  labels.scrollTop = view.scroll;
  view.scroll = Math.round(labels.scrollTop);
  const first = Math.floor(view.scroll / LINE_HEIGHT);
  const lines = listedLines.slice(first, first + Math.ceil(labels.clientHeight / LINE_HEIGHT) + 1);
  byId("label-list").replaceChildren(
    ...lines.map((line, index) => labelFor(line, first + index, lines)),
  );
  drawBands(lines, first * LINE_HEIGHT - view.scroll);
}

export function drawSelection() {
  const { range, selection } = view;
  const step = (range.end - range.begin) / 200;
  const span = `${showMoment(range.begin, step)} to ${showMoment(range.end, step)}`;
  byId("range").textContent = `${span} (${showTime(range.end - range.begin)})`;
  byId("measure").textContent = selection
    ? `${showTime(selection.end - selection.begin)} selected`
    : "";
  byId("zoom-selection").hidden = !selection;
  byId("moment").hidden = markedMoment < range.begin || markedMoment > range.end;
  byId("moment").style.left = `${byId("labels").offsetWidth + xOf(markedMoment)}px`;
  byId("selection").hidden =
    !selection || selection.end < range.begin || selection.begin > range.end;
  if (!selection) return;
  const left = xOf(Math.max(selection.begin, range.begin));
  byId("selection").style.left = `${byId("labels").offsetWidth + left}px`;
  byId("selection").style.width = `${xOf(Math.min(selection.end, range.end)) - left}px`;
}
