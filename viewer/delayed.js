// The tasks that a stall delayed. Nothing says when a suspended coroutine became ready, but a loop
// runs what is ready before it sleeps again. So they are those that the thread ran straight after.
import { COROUTINE_ROW, pieceAfter, stateName } from "./data.js";
import { make } from "./dom.js";
import { showCount, showTime } from "./format.js";
import { figureColumn, makeGrid } from "./grid.js";
import { groupBy, lineByKey } from "./lines.js";
import { changeView } from "./state.js";
import { reveal } from "./labels.js";
import { runnerAt, tidOf } from "./times.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {{row: Row, waited: number}} Delayed */
/** @typedef {[string, Delayed[]]} DelayedTask */

const IDLE_STATES = ["off-cpu-waiting", "off-cpu-futex"];

/**
 * When the thread next slept. A busy loop never does, and gets as long as the stall took.
 * @param {Row} thread
 * @param {Range} stall
 */
function endOfBacklog(thread, stall) {
  const { sheet } = thread;
  const latest = 2 * stall.end - stall.begin;
  for (
    let at = pieceAfter(thread, stall.end);
    at < thread.limit && sheet.begin[at] < latest;
    at++
  ) {
    const isIdle = sheet.tag[at] && IDLE_STATES.includes(stateName(sheet, sheet.tag[at]));
    if (isIdle && !sheet.mixed[at]) return sheet.begin[at];
  }
  return latest;
}

/**
 * How long of the stall and after it a coroutine waited for the thread, at most. 0 if it did not,
 * and NaN if its states are merged there.
 * @param {Row} row
 * @param {Row} thread
 * @param {Range} stall
 * @param {number} until
 * @param {boolean} isAlone no other thread of the process runs coroutines
 */
function delayOf(row, thread, stall, until, isAlone) {
  const { sheet } = row;
  /** @param {number} at */
  const isSuspended = (at) => !sheet.tag[at] || stateName(sheet, sheet.tag[at]) === "suspended";
  let piece = pieceAfter(row, stall.begin);
  for (; piece < row.limit && sheet.begin[piece] < until; piece++) {
    const isAfter = sheet.begin[piece] >= stall.end;
    // A mixture that follows a whole suspension begins with the resume, but has no runner.
    if (sheet.mixed[piece] && (!isAfter || piece === row.first || !isAlone)) return NaN;
    if (!sheet.mixed[piece] && (sheet.end[piece] <= stall.end || isSuspended(piece))) continue;
    const ranAfter = isAfter && (isAlone || runnerAt(row, piece)[0] === tidOf(thread));
    const since = piece > row.first && isSuspended(piece - 1) ? sheet.begin[piece - 1] : Infinity;
    // One that yielded at the stall's end is the one that held the thread.
    const hasWaited = since < (stall.begin + stall.end) / 2 || sheet.begin[row.first] >= stall.end;
    return ranAfter && hasWaited ? sheet.begin[piece] - stall.begin : 0;
  }
  return 0;
}

/** @param {DelayedTask} task */
const worstDelayed = ([, all]) =>
  all.reduce((most, each) => (each.waited > most.waited ? each : most));

/** @param {DelayedTask} task */
function showDelayed(task) {
  const line = lineByKey.get(worstDelayed(task).row.key);
  if (!line) return;
  reveal(line);
  changeView({ rows: [line.key] });
}

/**
 * @param {Row} thread
 * @param {Range} stall
 */
export function delayedView(thread, stall) {
  const until = endOfBacklog(thread, stall);
  const rows = thread.sheet.rows.filter(
    ({ kind, process }) => kind === COROUTINE_ROW && process === thread.process,
  );
  const tid = tidOf(thread);
  const isAlone = rows.every(({ runners }) =>
    runners.every((own, at) => at % 3 !== 1 || own === tid),
  );
  const all = rows.map((row) => ({ row, waited: delayOf(row, thread, stall, until, isAlone) }));
  const tasks = groupBy(
    all.filter(({ waited }) => waited > 0),
    ({ row }) => row.label || row.task || row.group,
  );
  const isPartial = all.some(({ waited }) => Number.isNaN(waited));
  if (!all.length) return [];
  const grid = makeGrid({
    name: "delayed",
    columns: [
      { title: "Task", value: ([name]) => name, cells: ([name]) => [make("td", name)] },
      figureColumn("Count", (/** @type {DelayedTask} */ [, each]) => each.length, showCount),
      figureColumn("By up to", (task) => worstDelayed(task).waited, showTime),
    ],
    order: "Count",
    items: tasks,
    keyOf: ([name]) => name,
    choose: showDelayed,
  });
  const words = tasks.length
    ? "These ran straight after the stall, before the thread had caught up."
    : "No waiting coroutine was seen to run straight after the stall.";
  const gap =
    " Some rows are merged here, and could not be judged; --begin and --duration show them.";
  return [
    make("h2", "Tasks that it delayed"),
    make("p.faint", words, isPartial ? gap : ""),
    ...(tasks.length ? [grid] : []),
  ];
}
