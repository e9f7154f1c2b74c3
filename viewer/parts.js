// What a stretch of time was made of: CPU, the collector and waits, each at a line of the user's.
import { costsIn, markOf, sumOfCosts } from "./costs.js";
import { make, makeButton, withBar } from "./dom.js";
import { showTime } from "./format.js";
import { groupBy } from "./lines.js";
import { frameAt, framesOf, functionAt, leadOf, sourceOfFrame } from "./stacks.js";
import { changeView } from "./state.js";
import { timeInState } from "./times.js";

/** @typedef {import("./costs.js").Cost} Cost */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {{text: string, kind: string, time: number, lead: number}} Part kinds are the report's */

/** @type {Record<string, string>} the profile that shows a kind of part */
const PART_WEIGHTS = { wait: "blocked", suspended: "suspended" };

const SMALLEST_PART = 0.01; // of the whole
const ONE_LINE = 0.9; // a part is named after a line that has so much of it

/**
 * What a cost is, beside the place where it was spent.
 * @param {Cost} cost
 */
function activityOf({ sheet, stack, leaf }) {
  const names = framesOf(sheet, stack).map((at) => functionAt(sheet, at).name);
  if (names.includes("(garbage collector)")) return "collecting";
  if (leaf) return leaf.replace(/^\(|\(?\)$/g, "");
  return names[0] === "(not sampled)" ? "CPU, not sampled," : "CPU";
}

/**
 * @param {Cost[]} costs of one activity and one function of the user's
 * @param {string} kind
 * @returns {Part}
 */
function partOf(costs, kind) {
  const [{ sheet, leaf }] = costs;
  const lines = groupBy(costs, ({ stack }) => frameAt(sheet, leadOf(sheet, stack)).here);
  const [[place, most]] = lines.sort((a, b) => sumOfCosts(b[1]) - sumOfCosts(a[1]));
  const [time, lead] = [sumOfCosts(costs), leadOf(sheet, most[0].stack)];
  const { name, file } = functionAt(sheet, lead);
  const activity = kind === "wait" && !leaf ? "asleep" : activityOf(costs[0]);
  const isSpread = sumOfCosts(most) < time * ONE_LINE;
  const where = isSpread ? `${name}, most at${place.slice(name.length)}` : place;
  const unsure = costs.reduce((sum, cost) => sum + (cost.stack === lead ? cost.unsure : 0), 0);
  const words = file
    ? `${activity} in ${where}${markOf(time, unsure) && " (estimated)"}`
    : `${activity.replace(/,.*/, "")}${lead ? ` ${place}` : ""}`;
  return {
    text: `${showTime(time)} ${words}`,
    kind: activity === "collecting" ? "gc" : kind,
    time,
    lead,
  };
}

/**
 * One part for each activity and function of the user's, the largest first.
 * @param {Cost[]} costs of one sheet
 * @param {string} kind
 */
export function partsOfCosts(costs, kind) {
  /** @param {Cost} cost */
  const placeOf = ({ sheet, stack }) => functionAt(sheet, leadOf(sheet, stack)).whole;
  return groupBy(costs, (cost) => `${activityOf(cost)}\n${placeOf(cost)}`)
    .map(([, same]) => partOf(same, kind))
    .sort((a, b) => b.time - a.time);
}

/**
 * @param {import("./data.js").Row} thread
 * @param {import("./state.js").Range} range
 */
export function partsOfThread(thread, range) {
  const scope = { range, rows: new Set([thread]) };
  const cpu = costsIn(thread.sheet, "cpu", scope);
  const time = timeInState([thread], range, "off-cpu-runnable");
  const parts = [
    ...partsOfCosts(cpu.list, "cpu"),
    ...partsOfCosts(costsIn(thread.sheet, "blocked", scope).list, "wait"),
    { text: `${showTime(time)} preempted`, kind: "runnable", time, lead: 0 },
  ];
  return { parts: parts.sort((a, b) => b.time - a.time), samples: cpu.samples };
}

/**
 * A list in which each part has a bar, and leads to its source.
 * @param {Sheet} sheet
 * @param {Part[]} parts
 * @param {number} whole
 * @param {Partial<import("./state.js").View>} scope what else a click changes
 */
export function partsView(sheet, parts, whole, scope) {
  const items = parts
    .filter(({ time }, rank) => time > 0 && (!rank || time >= whole * SMALLEST_PART))
    .map(({ text, kind, time, lead }) => {
      const weight = PART_WEIGHTS[kind] ?? "cpu";
      const show = () => changeView({ weight, ...scope, ...sourceOfFrame(sheet, lead) });
      const [figure] = /^\S+ \S+/.exec(text) ?? [""];
      const words = [make("b", figure), text.slice(figure.length)];
      const content = lead ? makeButton("button", show, ...words) : make("span", ...words);
      return withBar(make(`li.${kind}`, content), time / whole);
    });
  return make("ul.parts", ...items);
}
