// The page's vocabulary: one label and one explanation for each thing. The labels of states come
// with the data, from the table that the terminal uses (src/report/state_labels.h).
import { sheets } from "./data.js";
import { make } from "./dom.js";
import { showMoment } from "./format.js";

/** @typedef {import("./data.js").Sheet} Sheet */

/** @type {Record<string, string>} by the name that a state has in files */
const STATE_MEANINGS = {
  "on-cpu": "Computing on a CPU.",
  "off-cpu-waiting":
    "Asleep in poll, select, epoll or a sleep, or until a child ends or a signal comes. An idle event loop is here.",
  "off-cpu-futex": "Asleep on a mutex, a condition, a semaphore or a join.",
  "off-cpu-io": "Asleep in a read, write, connect, accept, open or sync.",
  "off-cpu-blocked": "Asleep for another reason, such as a page fault or SIGSTOP.",
  "off-cpu-dead": "It has ended.",
  "off-cpu-runnable": "Ready to run, but the system gave the CPU to something else.",
  suspended: "A coroutine that has yielded. It holds up no other.",
  resuming: "A coroutine that has resumed another one, and waits for that to yield.",
  failed: "A coroutine that ended in an error.",
  unknown: "Events were lost here, so luaprof cannot tell.",
};

/** @type {Record<string, [string, string]>} the label and explanation of what a profile sums */
export const WEIGHT_WORDS = {
  cpu: ["CPU", "Time on a CPU, by stack, from samples."],
  blocked: [
    "Asleep",
    "Time that threads spent waiting, in I/O, on a lock or in another wait. An idle loop's counts too.",
  ],
  suspended: [
    "Suspended",
    "Time between a yield and the next resume. It is summed over coroutines, so it can be longer than the recording.",
  ],
  alloc: ["Allocated", "Bytes that Lua allocated, by stack, from samples."],
  live: ["Live bytes", "Bytes still in use at the end, by the stack that allocated them."],
};

/** @type {Record<string, string>} by the kind of a finding */
export const FINDING_MEANINGS = {
  blocked: "A call slept while it held the thread, so no other task could run on it.",
  hog: "Lua computed for long without yielding, so no other task could run on its thread.",
  gc: "The garbage collector made a long pause, or took much of the CPU time.",
  leak: "New coroutines keep arriving at one line, and none of them wakes or ends.",
  growth: "The heap keeps growing, even after collections.",
  slow: "Some requests of a task took far longer than its others.",
  stuck: "A coroutine that used to wake often has stopped waking.",
  error: "Coroutines ended in an error.",
};

/** @type {Record<string, [string, string]>} the label and explanation of marks on the timeline */
export const MARKS = {
  failure: ["failed", STATE_MEANINGS.failed],
  pause: [
    "garbage collector",
    "A pause of Lua's collector, on its heap and the rows that it held.",
  ],
  zoneError: ["zone closed by an error", "An error left the zone before the program closed it."],
};

/** @type {Record<string, string>} by the label itself */
export const TERMS = {
  resume: "One switch to a coroutine.",
  hold: "A stretch in which one piece of Lua keeps its thread, so that other work has to wait.",
  stall: "A hold that is too long. It is a finding of the kind BLOCKED, HOG or GC.",
  Turns: "A turn is an event loop's work between two idle waits. Long turns are lag.",
  "Start-up": "The time until the loop's first turn ended. It is never counted as a stall.",
  Self: "In the function's own code, without the functions that it calls.",
  "With callees": "In the function and in all that it calls.",
  Wall: "Time on the clock from a zone's start to its end, whether or not it was running.",
  Active: "A zone's wall time, without the time for which its coroutine was suspended.",
  "(not sampled)":
    "CPU time that was measured, in slices too short for any sample to tell the function.",
  "(outside Lua)": "CPU time of the host program, while it ran no Lua function.",
  "(garbage collector)": "CPU time of Lua's collector, under the function that set it off.",
  "× 30": "Beside a group: how many rows it stands for.",
  "#4": "Beside a row: the fourth coroutine that its process started.",
  "thread 1234": "Beside a row: the system's id of the thread.",
  "Lua heap #1": "The heap of the first Lua state that its process made.",
  "~ and ≈": "The figure is an estimate.",
};

/**
 * Whether an input has only luaprof's states. Any other keeps the names that its file gives them.
 * @param {Sheet} sheet
 */
const hasOurStates = (sheet) => sheet.facts.states.every(([, , , , label]) => label);

/**
 * @param {Sheet} sheet
 * @param {number} state
 */
export function stateLabel(sheet, state) {
  const [name, , , , label] = sheet.facts.states[state];
  return label && hasOurStates(sheet) ? label : name;
}

/**
 * Empty for a state that is not luaprof's.
 * @param {Sheet} sheet
 * @param {number} state
 */
export function stateMeaning(sheet, state) {
  return hasOurStates(sheet) ? STATE_MEANINGS[sheet.facts.states[state][0]] : "";
}

/** @param {string} label any text, such as a function's; empty if it is no term */
export const termMeaning = (label) => (Object.hasOwn(TERMS, label) ? TERMS[label] : "");

/**
 * An element with a label, which is explained on hover if it has a meaning.
 * @param {string} name as for `make`
 * @param {string} label
 */
export function explained(name, label, meaning = termMeaning(label)) {
  const element = make(name, label);
  if (meaning) element.title = meaning;
  return element;
}

/**
 * What tells an input from the others: its host, or its file if another has that host too.
 * @param {Sheet} sheet
 */
export function inputLabel({ facts: { host, path } }) {
  return host && sheets.filter(({ facts }) => facts.host === host).length === 1 ? host : path;
}

/**
 * Words for an id such as "11508/co4".
 * @param {string} entity
 * @returns {{own: string, whole: string}} within its process, and with it
 */
export function entityWords(entity) {
  const [, pid, kind, number] = /^(\d+)\/(co|gpu|)(\d+)$/.exec(entity) ?? [];
  if (!pid) return { own: entity, whole: entity };
  const own = `${kind === "co" ? "coroutine" : "thread"} ${number}`;
  return { own, whole: `${own} of process ${pid}` };
}

/**
 * Names the process only if there are several.
 * @param {string[]} entities that are shown together
 * @returns {(entity: string) => string}
 */
export function entityLabel(entities) {
  const isOneProcess = new Set(entities.map((entity) => parseInt(entity))).size < 2;
  return (entity) => entityWords(entity)[isOneProcess ? "own" : "whole"];
}

/**
 * Words for a counter's name such as "Lua heap 11508/1".
 * @param {Sheet} sheet
 * @param {string} name
 */
export function counterLabel({ facts: { counters = [] } }, name) {
  const heaps = counters.flatMap((counter) => /^Lua heap (\d+)\//.exec(counter.name)?.[1] ?? []);
  const process = new Set(heaps).size > 1 ? " of $1" : "";
  return name.replace(/^Lua heap (\d+)\/(\d+)$/, `Lua heap #$2${process}`);
}

/**
 * The length and start of something on the timeline, of which the page may hold only a part.
 * @param {Sheet} sheet
 * @param {{begin: number, end: number}} range
 */
export function spanWords({ facts }, { begin, end }) {
  const beganBefore = facts.begin > 0 && begin <= facts.offset + facts.begin;
  const start = showMoment(begin, (end - begin) / 10);
  return {
    least: beganBefore ? "at least " : "",
    from: `from ${beganBefore ? "before " : ""}${start}`,
  };
}
