// The exact time of rows by state. While a coroutine runs, its state is also its thread's, so a sum
// over both kinds of row must count that time once.
import { COROUTINE_ROW, eachPiece, firstWhere, stateName, THREAD_ROW } from "./data.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./state.js").Range} Range */

/**
 * Some threads of one sheet, by their process.
 * @typedef {Map<string, {tids: Set<number>, isWhole: boolean}>} Cover
 */

/** In these a coroutine is not the one that its thread runs. */
const UNSHARED_STATES = ["suspended", "resuming", "failed", "unknown"];

/** @type {WeakMap<Row, Range & {times: number[], guessed: number[]}>} */
const lastTimes = new WeakMap();

/** @type {WeakMap<Sheet, Cover>} */
const wholeCovers = new WeakMap();

/** @param {Row} thread */
export const tidOf = (thread) => Number(thread.entity.split("/")[1]);

/**
 * @param {Sheet} sheet
 * @param {string} name
 */
export const stateNamed = (sheet, name) => sheet.facts.states.findIndex(([own]) => own === name);

/**
 * From a row's first piece to its last.
 * @param {Row} row
 */
export function lifeOf({ sheet, first, limit }) {
  return limit > first ? { begin: sheet.begin[first], end: sheet.end[limit - 1] } : null;
}

/**
 * A row's time in each state. `guessed` is the part of it that comes from merged states which the
 * range cuts, and which are taken to be evenly mixed.
 * @param {Row} row
 * @param {Range} range
 */
export function timesOf(row, range) {
  const known = lastTimes.get(row);
  if (known?.begin === range.begin && known.end === range.end) return known;
  const { sheet } = row;
  const life = lifeOf(row);
  const isInside = !life || (range.begin <= life.begin && life.end <= range.end);
  const guessed = row.totals.map(() => 0);
  const times = isInside ? row.totals : [...guessed];
  if (!isInside) {
    eachPiece(row, range, (piece, time) => {
      const state = sheet.stateOf[sheet.tag[piece]];
      times[state] += time;
      if (sheet.mixed[piece] && (sheet.begin[piece] < range.begin || sheet.end[piece] > range.end))
        guessed[state] += time;
    });
  }
  const found = { begin: range.begin, end: range.end, times, guessed };
  lastTimes.set(row, found);
  return found;
}

/**
 * The id of the thread that ran a coroutine's piece, and the number of its resumer; or nothing.
 * @param {Row} row
 * @param {number} piece
 */
export function runnerAt({ runners }, piece) {
  const next = firstWhere(0, runners.length / 3, (at) => runners[3 * at] > piece);
  return next ? runners.slice(3 * next - 2, 3 * next) : [];
}

/** @param {Row[]} rows */
function threadsByProcess(rows) {
  /** @type {Cover} */
  const cover = new Map();
  for (const row of rows.filter(({ kind }) => kind === THREAD_ROW)) {
    const own = cover.get(row.process) ?? { tids: new Set(), isWhole: true };
    cover.set(row.process, own);
    own.tids.add(tidOf(row));
  }
  return cover;
}

/**
 * @param {Sheet} sheet
 * @param {Row[]} rows of that sheet
 */
export function coverOf(sheet, rows) {
  const [cover, all] = [threadsByProcess(rows), wholeCovers.get(sheet)];
  const whole = all ?? threadsByProcess(sheet.rows);
  wholeCovers.set(sheet, whole);
  for (const [process, own] of cover) own.isWhole = own.tids.size === whole.get(process)?.tids.size;
  return cover;
}

/**
 * As eachPiece, without what the threads of `cover` have too.
 * @param {Row} row
 * @param {Range} range
 * @param {Cover} cover
 * @param {(piece: number, weight: number) => void} visit
 */
export function eachOwnPiece(row, range, cover, visit) {
  const threads = row.kind === COROUTINE_ROW ? cover.get(row.process) : undefined;
  if (!threads) return eachPiece(row, range, visit);
  eachPiece(row, range, (piece, weight) => {
    const isShared =
      !UNSHARED_STATES.includes(stateName(row.sheet, row.sheet.tag[piece])) &&
      (threads.isWhole || threads.tids.has(runnerAt(row, piece)[0]));
    if (!isShared) visit(piece, weight);
  });
}

/**
 * A row's time in a state, without what the threads of `cover` have too.
 * @param {Row} row
 * @param {Range} range
 * @param {Cover} cover
 * @param {number} state
 */
export function ownTime(row, range, cover, state) {
  const { sheet } = row;
  const threads = row.kind === COROUTINE_ROW ? cover.get(row.process) : undefined;
  if (!threads || UNSHARED_STATES.includes(sheet.facts.states[state][0]))
    return timesOf(row, range).times[state];
  if (threads.isWhole) return 0;
  let sum = 0;
  eachOwnPiece(row, range, cover, (piece, time) => {
    if (sheet.stateOf[sheet.tag[piece]] === state) sum += time;
  });
  return sum;
}

/**
 * @param {Row[]} rows of one sheet
 * @param {Range} range
 * @param {string} name of a state
 */
export function timeInState(rows, range, name) {
  const state = rows.length ? stateNamed(rows[0].sheet, name) : -1;
  if (state < 0) return 0;
  const cover = coverOf(rows[0].sheet, rows);
  return rows.reduce((sum, row) => sum + ownTime(row, range, cover, state), 0);
}

/**
 * The rows that stand for a group in one band: a process is shown by its threads alone.
 * @param {Row[]} rows of one sheet
 */
export function withoutCovered(rows) {
  if (rows.length < 2) return rows;
  const cover = coverOf(rows[0].sheet, rows);
  return rows.filter((row) => row.kind !== COROUTINE_ROW || !cover.get(row.process)?.isWhole);
}

/** @param {Row[]} rows */
export const isMany = (rows) => rows.length > 1 || rows.some((row) => row.members);
