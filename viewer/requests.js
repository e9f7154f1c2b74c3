// The tab for requests: each task's latency as a histogram, and its slowest requests as waterfalls.
import { eachPiece, sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { showCount, showMoment, showTime } from "./format.js";
import { drawGrid, figureColumn } from "./grid.js";
import { goToRange } from "./jumps.js";
import { reveal } from "./labels.js";
import { lineByKey } from "./lines.js";
import { frameAt, leadOf } from "./stacks.js";
import { changeView, view } from "./state.js";
import { stateLabel } from "./words.js";

/**
 * @typedef {{entity: string, begin: number, end: number, parts: string[]}} SlowRequest
 * @typedef {object} Task
 * @property {string} name
 * @property {number} count
 * @property {number} median
 * @property {number} p99
 * @property {number} longest
 * @property {[number, number][]} bars the least length of each, and its count
 * @property {SlowRequest[]} slowest
 */

/** @typedef {Task & {sheet: import("./data.js").Sheet}} SheetTask */

const MOST_BARS_A_STEP = 300;

/** @returns {SheetTask[]} */
function allTasks() {
  return sheets.flatMap((sheet) => (sheet.facts.tasks ?? []).map((task) => ({ ...task, sheet })));
}

export const hasRequests = () => allTasks().some((task) => task.count > 1);

/**
 * @param {SheetTask} task
 * @param {SlowRequest} request
 */
function placeOfRequest({ sheet }, request) {
  const { offset } = sheet.facts;
  const row = sheet.rows.find(({ entity }) => entity === request.entity);
  return { row, range: { begin: offset + request.begin, end: offset + request.end } };
}

/**
 * @param {SheetTask} task
 * @param {SlowRequest} request
 */
function openRequest(task, request) {
  const { row, range } = placeOfRequest(task, request);
  const line = lineByKey.get(row?.key ?? "");
  if (line) reveal(line);
  goToRange(range);
  changeView({ rows: line ? [line.key] : [], request: [task.name, `${request.begin}`] });
}

/**
 * Lengths and counts are both on logarithmic scales, so that one slow request shows.
 * @param {SheetTask} task
 */
function latencyHistogram(task) {
  const most = Math.log(1 + Math.max(...task.bars.map(([, count]) => count)));
  const bars = task.bars.map(([least, count], index) => {
    const limit = task.bars[index + 1]?.[0] ?? task.longest + 1;
    const kept = task.slowest.find(({ begin, end }) => end - begin >= least && end - begin < limit);
    const bar = make(kept ? "button.kept" : "span");
    bar.style.height = `${(100 * Math.log(1 + count)) / most}%`;
    bar.title = `${showCount(count)} from ${showTime(least)} to ${showTime(limit)}`;
    if (kept) bar.onclick = () => openRequest(task, kept);
    return bar;
  });
  const ends = [task.bars[0][0], task.longest].map((ns) => make("span.faint", showTime(ns)));
  return make("div.histogram", ends[0], make("div.bars", ...bars), ends[1]);
}

/**
 * @param {import("./data.js").Sheet} sheet
 * @param {number} tag
 */
function stepName(sheet, tag) {
  const [, stack, call] = sheet.facts.tags[tag - 1];
  const lead = leadOf(sheet, stack);
  const place = lead ? `at ${frameAt(sheet, lead).here}` : "";
  return [stateLabel(sheet, sheet.stateOf[tag]), call && `in ${call}`, place]
    .filter(Boolean)
    .join(" ");
}

/**
 * A line for each state and place, in the order in which the request first came to them.
 * @param {import("./data.js").Row} row
 * @param {import("./state.js").Range} range
 */
function waterfallOf(row, range) {
  const { sheet } = row;
  /** @param {number} ns */
  const share = (ns) => `${(100 * ns) / (range.end - range.begin)}%`;
  /** @type {Map<number, {total: number, track: HTMLElement}>} */
  const steps = new Map();
  eachPiece(row, range, (piece, weight) => {
    const tag = sheet.tag[piece];
    const step = steps.get(tag) ?? { total: 0, track: make("div.track") };
    steps.set(tag, step);
    step.total += weight;
    if (step.track.childElementCount === MOST_BARS_A_STEP) return;
    const bar = step.track.appendChild(make("span"));
    bar.style.left = share(Math.max(sheet.begin[piece] - range.begin, 0));
    bar.style.width = share(weight);
    bar.style.background = sheet.colours[sheet.stateOf[tag]];
  });
  const cells = [...steps].flatMap(([tag, { total, track }]) => [
    make("code", stepName(sheet, tag)),
    make("b", showTime(total)),
    track,
  ]);
  return make("div.waterfall", ...cells);
}

/** @param {SheetTask} task */
function slowestOf(task) {
  const chosen = task.slowest.find(({ begin }) => `${begin}` === view.request[1]);
  const buttons = task.slowest.map((request) => {
    const length = request.end - request.begin;
    const button = make("button.request", showTime(length));
    button.title = `At ${showMoment(placeOfRequest(task, request).range.begin, length / 10)}`;
    button.setAttribute("aria-pressed", `${request === chosen}`);
    button.onclick = () => openRequest(task, request);
    return button;
  });
  const cell = /** @type {HTMLTableCellElement} */ (make("td", "The slowest: ", ...buttons));
  cell.colSpan = 5;
  if (chosen) {
    const { row, range } = placeOfRequest(task, chosen);
    if (row) cell.append(waterfallOf(row, range));
    cell.append(make("p.faint", chosen.parts.join(" · ")));
  }
  return make("tr.slowest", cell);
}

/** @type {import("./grid.js").Column<SheetTask>[]} */
const REQUEST_COLUMNS = [
  {
    title: "Task",
    value: ({ name }) => name,
    cells: ({ name }) => [make("td", make("span.jump", name))],
  },
  figureColumn("Requests", ({ count }) => count, showCount),
  figureColumn("Median", ({ median }) => median, showTime),
  figureColumn("99%", ({ p99 }) => p99, showTime),
  {
    title: "Latency",
    meaning: "How many requests took how long. It sorts by the longest.",
    value: ({ longest }) => longest,
    cells: (task) => [make("td", latencyHistogram(task))],
  },
];

/** @param {string} filter in lower case */
export function drawRequests(filter) {
  drawGrid(byId("requests"), {
    name: "requests",
    columns: REQUEST_COLUMNS,
    order: "",
    items: allTasks().filter(({ name }) => name.toLowerCase().includes(filter)),
    keyOf: ({ name }) => name,
    choose: (task) => openRequest(task, task.slowest[0]),
    rowsAfter: (task) => (task.name === view.request[0] ? [slowestOf(task)] : []),
  });
  return "All requests; click a task or a coloured bar for a waterfall.";
}
