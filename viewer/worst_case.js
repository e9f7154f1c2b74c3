// What the side panel says of a finding. Each kind has its own heading and its own story.
import { isOnTimeline } from "./banners.js";
import { costsIn, fewSamplesWords, sumOfCosts } from "./costs.js";
import { delayedView } from "./delayed.js";
import { rowName } from "./details.js";
import { make, makeButton, withBar } from "./dom.js";
import { showBytes, showCount, showMoment, showNumber, showShare, showTime } from "./format.js";
import { groupBy, lineByKey } from "./lines.js";
import { partsView } from "./parts.js";
import { frameAt, leadOf, sourceOfFrame, stackView } from "./stacks.js";
import { changeView } from "./state.js";
import { reveal } from "./labels.js";

/** @typedef {import("./findings.js").Case} Case */
/** @typedef {{heading: string, words: string, more?: Node[], place?: string, after?: Node[]}} Story */

const MOST_ALLOCATORS = 5;
const NOTABLE_GAP = 0.1; // as a share of a stall

/** @param {number} rate with the digits that the terminal gives it */
const showRate = (rate) => (rate < 10 ? showNumber(rate, 2) : showCount(Math.floor(rate)));

/** @param {Case} finding */
const caseLength = ({ range }) => range.end - range.begin;

/** @param {Case} finding */
const caseStart = (finding) =>
  showMoment(finding.range.begin, (finding.worst || caseLength(finding)) / 10);

/** @param {Case} finding */
function partsOfCase({ sheet, parts, range }) {
  const whole = parts.reduce((sum, { time }) => sum + time, 0);
  return parts.length
    ? [partsView(sheet, parts, whole, isOnTimeline(range) ? { selection: range } : {})]
    : [];
}

/**
 * The lines that allocated most, which is what gives the collector its work.
 * @param {Case} finding
 * @param {import("./state.js").Range} range
 */
function allocatorsView({ sheet }, range) {
  const { list, samples } = costsIn(sheet, "alloc", { range, rows: null });
  const [whole, few] = [sumOfCosts(list), fewSamplesWords(samples)];
  const items = groupBy(list, ({ stack }) => frameAt(sheet, leadOf(sheet, stack)).here)
    .map(([place, costs]) => ({ place, bytes: sumOfCosts(costs), stack: costs[0].stack }))
    .sort((a, b) => b.bytes - a.bytes)
    .slice(0, MOST_ALLOCATORS)
    .map(({ place, bytes, stack }) => {
      const source = sourceOfFrame(sheet, leadOf(sheet, stack));
      const show = () => changeView({ weight: "alloc", selection: range, rows: [], ...source });
      const words = [make("b", showBytes(bytes)), ` in ${place}, ${showShare(bytes, whole)}`];
      return withBar(make("li.bytes", makeButton("button", show, ...words)), bytes / whole);
    });
  const doubt = sheet.facts.run?.allocationDoubt || (few && `This rests on ${few}.`);
  return [
    make("h2", "Allocated most"),
    make("ul.parts", ...items),
    ...(doubt ? [make("p.faint", doubt)] : []),
  ];
}

/** @param {import("./data.js").Row} thread */
function heldThread(thread) {
  const show = () => {
    const line = lineByKey.get(thread.key);
    if (line) reveal(line);
    changeView({ rows: [thread.key] });
  };
  return make("p.held", "Its thread: ", makeButton("button.jump", show, rowName(thread)));
}

/**
 * A stall leaves out some time, so its range on the timeline can be longer than its figure.
 * @param {Case} finding
 */
function gapWords(finding) {
  if (caseLength(finding) <= finding.worst * (1 + NOTABLE_GAP)) return "";
  return ` It is spread over ${showTime(caseLength(finding))}, since time preempted or stopped does not count.`;
}

/**
 * @param {Case} finding
 * @returns {Story}
 */
function stallStory(finding) {
  const { sheet, range } = finding;
  const thread = sheet.rows.find(({ entity }) => entity === finding.thread);
  const soFar = { begin: sheet.facts.offset + sheet.facts.begin, end: range.end };
  return {
    heading: `Worst case · ${finding.kind}`,
    words: `${showTime(finding.worst)}, from ${caseStart(finding)}.${gapWords(finding)}`,
    more: [...(thread ? [heldThread(thread)] : []), ...partsOfCase(finding)],
    after: [
      ...(finding.kind === "gc" ? allocatorsView(finding, soFar) : []),
      ...(thread && isOnTimeline(range) ? delayedView(thread, range) : []),
    ],
  };
}

/** @type {Record<string, (finding: Case) => Story>} for the findings that are no stalls */
const STORIES = {
  blocked: (finding) => ({
    heading: "A call that often blocks",
    words: `It slept ${showCount(finding.count)} times. The longest took ${showTime(finding.worst)}, from ${caseStart(finding)}.`,
  }),
  leak: (finding) => ({
    heading: "Leaked coroutines",
    words: `${showCount(finding.count)} wait here, and ${showRate(finding.perSecond)} more come each second. The oldest came at ${caseStart(finding)}.`,
    place: "Where they wait",
  }),
  gc: (finding) => ({
    heading: "The collector",
    words: `The longest pause took ${showTime(finding.worst)}. To spend less on collecting, allocate less.`,
    more: allocatorsView(finding, finding.range),
  }),
  growth: (finding) => ({
    heading: "Growth",
    words: `${showBytes(finding.bytes)} more stayed alive in ${showTime(caseLength(finding))}, which is ${showBytes(finding.perSecond)} each second.`,
    more: finding.stack ? [] : [make("p.faint", "No line is known: allocations were not sampled.")],
    place: "Where it was allocated",
    after: [make("p.faint", "To see what holds it: ", make("code", "luaprof heap PID"))],
  }),
  slow: (finding) => ({
    heading: "The slowest request",
    words: `${showTime(caseLength(finding))} in ${finding.task}, from ${caseStart(finding)}. The median is ${showTime(finding.usual)}.`,
    more: partsOfCase(finding),
    place: "Where the extra time went",
  }),
  stuck: (finding) => ({
    heading: "The longest wait",
    words: `It has not woken for ${showTime(finding.worst)}, since ${caseStart(finding)}. It used to wake every ${showTime(finding.usual)}.`,
    place: "Where it waits",
  }),
  error: (finding) => ({
    heading: "The first error",
    words: `The first failed at ${showMoment(finding.range.end, 1e6)}: ${finding.cause}`,
    place: "Where it was raised",
  }),
};

/** @param {Case} finding */
export function describeFinding(finding) {
  const tell = (!finding.isStall && STORIES[finding.kind]) || stallStory;
  const { heading, words, more = [], place, after = [] } = tell(finding);
  return [
    make("h2", heading),
    make("p", words, finding.estimated ? " The innermost frame is estimated." : ""),
    ...more,
    ...(place && finding.stack ? [make("h2", place)] : []),
    stackView(finding.sheet, finding.stack, { open: finding.lead }),
    ...after,
  ];
}
