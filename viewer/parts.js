// What a stretch of time was made of: CPU, the collector and waits, each at a line of the user's.
import { costsIn, markOf } from "./costs.js";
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
 * One part for each activity and function of the user's, named after its line with most.
 * @param {Cost[]} costs of one sheet
 * @param {string} kind
 * @returns {Part[]}
 */
export function partsOfCosts(costs, kind) {
  const placed = costs.map((cost) => ({ cost, lead: leadOf(cost.sheet, cost.stack) }));
  /** @type {(some: typeof placed, key?: "amount" | "unsure") => number} */
  const sum = (some, key = "amount") => some.reduce((total, { cost }) => total + cost[key], 0);
  const groups = groupBy(
    placed,
    ({ cost, lead }) => `${activityOf(cost)}\n${functionAt(cost.sheet, lead).whole}`,
  );
  const parts = groups.map(([, same]) => {
    const lines = groupBy(same, ({ cost, lead }) => frameAt(cost.sheet, lead).here);
    const [place, [{ cost, lead }]] = lines.sort((a, b) => sum(b[1]) - sum(a[1]))[0];
    const [time, activity] = [sum(same), activityOf(cost)];
    const where = functionAt(cost.sheet, lead).file ? ` in ${place}` : lead ? ` ${place}` : "";
    const what =
      place === "(not sampled)" ? "CPU" : kind === "wait" && !cost.leaf ? "asleep" : activity;
    const mark = markOf(time, sum(same, "unsure")) && " (estimated)";
    const text = `${showTime(time)} ${what}${where}${mark}`;
    return { text, kind: activity === "collecting" ? "gc" : kind, time, lead };
  });
  return parts.sort((a, b) => b.time - a.time);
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
