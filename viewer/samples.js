// CPU time and allocations by stack, for a range and some rows.
//
// How much CPU time there was is known from the rows' states. Samples only say how to share it out.
// So the time is put into pools, one for each body function and one for what threads did outside
// coroutines, and the samples of a pool are scaled to fit it.
import { COROUTINE_ROW, firstWhere, THREAD_ROW } from "./data.js";
import { coverOf, ownTime, stateNamed, timesOf } from "./times.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {import("./costs.js").Cost} Cost */

/**
 * @typedef {object} Pool
 * @property {number} unsampled the stack for time that its samples cannot stand for
 * @property {number} time
 * @property {number} sampled the weight of its samples
 * @property {number} count
 * @property {boolean} hasAll it is a thread's, with the coroutines that ran there
 */

const SAMPLE_SIZE = 5;
const CHANCE = 3; // standard deviations by which a pool's samples may fall short of its time

/**
 * Calls `visit` with the index of each sample in a range, and the part of it that lies inside.
 * @param {number[]} samples
 * @param {number} grain a joined sample stands for so long from its time
 * @param {Range} range
 * @param {(index: number, part: number) => void} visit
 */
function eachSample(samples, grain, { begin, end }, visit) {
  const count = samples.length / SAMPLE_SIZE;
  const first = firstWhere(0, count, (index) => samples[index * SAMPLE_SIZE] + grain >= begin);
  for (let index = first; index < count && samples[index * SAMPLE_SIZE] <= end; index++) {
    const time = samples[index * SAMPLE_SIZE];
    const part = grain ? (Math.min(time + grain, end) - Math.max(time, begin)) / grain : 1;
    if (part > 0) visit(index, part);
  }
}

/**
 * @param {Sheet} sheet
 * @param {Map<number, Cost>} costs
 * @param {number} stack
 */
function costAt(sheet, costs, stack) {
  const cost = costs.get(stack) ?? { sheet, stack, leaf: "", amount: 0, estimated: 0, unsure: 0 };
  costs.set(stack, cost);
  return cost;
}

/**
 * Merged states may give a process's coroutines more than its threads had. The threads' time holds.
 * @param {Pool} outside with all the time of the threads
 * @param {Pool[]} bodies
 */
function takeOutBodies(outside, bodies) {
  const sum = bodies.reduce((total, pool) => total + pool.time, 0);
  if (sum > outside.time) for (const pool of bodies) pool.time *= outside.time / sum;
  outside.time = Math.max(outside.time - sum, 0);
}

/**
 * The pool of each row that counts, by its index; and how much of their time is guessed.
 * @param {Sheet} sheet
 * @param {Row[]} rows
 * @param {Range} range
 */
function poolsOf(sheet, rows, range) {
  const [cover, chosen, state] = [coverOf(sheet, rows), new Set(rows), stateNamed(sheet, "on-cpu")];
  /** @type {Map<string, Map<number, Pool>>} by process, and then by body, or 0 for its threads */
  const processes = new Map();
  let guessed = 0;
  const byRow = sheet.rows.map((row) => {
    const isWhole = Boolean(cover.get(row.process)?.isWhole);
    const isBody = row.kind === COROUTINE_ROW;
    if (!(isBody || row.kind === THREAD_ROW) || !(chosen.has(row) || isWhole)) return undefined;
    const pools = processes.get(row.process) ?? new Map();
    const [key, hasAll] = [isBody ? row.unsampled : 0, !isBody && !isWhole];
    const pool = pools.get(key) ?? {
      unsampled: row.unsampled,
      time: 0,
      sampled: 0,
      count: 0,
      hasAll,
    };
    processes.set(row.process, pools.set(key, pool));
    pool.time += isWhole ? timesOf(row, range).times[state] : ownTime(row, range, cover, state);
    if (!(isBody && isWhole)) guessed += timesOf(row, range).guessed[state];
    return /** @type {Pool} */ (pool);
  });
  for (const [process, pools] of processes) {
    const outside = pools.get(0);
    if (!outside || !cover.get(process)?.isWhole) continue;
    const bodies = [...pools.values()].filter((pool) => pool !== outside);
    takeOutBodies(outside, bodies);
  }
  return { byRow, guessed };
}

/** @param {Pool} pool */
function scaleOf({ time, sampled, count }) {
  return sampled ? Math.min(time / sampled, 1 + CHANCE / Math.sqrt(Math.max(count, 1))) : 0;
}

/**
 * @param {Sheet} sheet
 * @param {Map<number, Cost>} costs
 * @param {number} index of a sample
 * @param {number} scale
 * @param {boolean} withNative
 */
function addSample(sheet, costs, index, scale, withNative) {
  const [at, native] = [index * SAMPLE_SIZE, sheet.natives[index]];
  const cost = costAt(sheet, costs, (withNative && native >> 1) || sheet.samples[at + 3]);
  const time = sheet.samples[at + 4] * scale;
  cost.amount += time;
  if (native & 1) cost.estimated += time;
  if (sheet.sampleNotes[index] & 1) cost.unsure += time;
}

/**
 * The figures of the report, which already add up.
 * @param {Sheet} sheet
 * @param {boolean} withNative
 */
function allCpuCosts(sheet, withNative) {
  /** @type {Map<number, Cost>} */
  const costs = new Map();
  let samples = 0;
  sheet.sampleNotes.forEach((notes, index) => {
    addSample(sheet, costs, index, 1, withNative);
    samples += notes >> 1;
  });
  for (let at = 0; at < sheet.unsampled.length; at += 2)
    costAt(sheet, costs, sheet.unsampled[at]).amount += sheet.unsampled[at + 1];
  return { list: [...costs.values()], samples, guessed: 0 };
}

/**
 * @param {Sheet} sheet
 * @param {Row[]} rows
 * @param {Range} range
 * @param {boolean} withNative
 */
export function cpuCosts(sheet, rows, range, withNative) {
  const { samples, facts } = sheet;
  const isAll = range.begin <= facts.offset + facts.begin && range.end >= facts.offset + facts.end;
  if (isAll && rows.length === sheet.rows.length) return allCpuCosts(sheet, withNative);
  const { byRow, guessed } = poolsOf(sheet, rows, range);
  /** @param {(pool: Pool, index: number, part: number) => void} visit */
  const eachPooled = (visit) =>
    eachSample(samples, facts.sampleGrain ?? 0, range, (index, part) => {
      const thread = byRow[samples[index * SAMPLE_SIZE + 1] - 1];
      const pool = thread?.hasAll
        ? thread
        : (byRow[samples[index * SAMPLE_SIZE + 2] - 1] ?? thread);
      if (pool?.time) visit(pool, index, part);
    });
  eachPooled((pool, index, part) => {
    pool.sampled += samples[index * SAMPLE_SIZE + 4] * part;
    pool.count += (sheet.sampleNotes[index] >> 1) * part;
  });
  /** @type {Map<number, Cost>} */
  const costs = new Map();
  eachPooled((pool, index, part) =>
    addSample(sheet, costs, index, part * scaleOf(pool), withNative),
  );
  let count = 0;
  for (const pool of new Set(byRow.flatMap((own) => own ?? []))) {
    const rest = pool.time - pool.sampled * scaleOf(pool);
    if (rest >= 1) costAt(sheet, costs, pool.unsampled).amount += rest;
    count += pool.count;
  }
  return { list: [...costs.values()], samples: Math.ceil(count), guessed };
}

/**
 * @param {Sheet} sheet
 * @param {Row[]} rows
 * @param {Range} range
 */
export function allocationCosts(sheet, rows, range) {
  const { allocations } = sheet;
  const chosen = new Set(rows.map(({ index }) => index + 1));
  const isAll = rows.length === sheet.rows.length;
  /** @type {Map<number, Cost>} */
  const costs = new Map();
  let samples = 0;
  eachSample(allocations, 0, range, (index) => {
    const at = index * SAMPLE_SIZE;
    if (!isAll && !chosen.has(allocations[at + 1]) && !chosen.has(allocations[at + 2])) return;
    costAt(sheet, costs, allocations[at + 3]).amount += allocations[at + 4];
    samples++;
  });
  return { list: [...costs.values()], samples, guessed: 0 };
}
