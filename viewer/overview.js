// Parts of the side panel that are there whatever was found: where the time went, in the whole
// recording, in a frame and in the chosen rows.
import { annotations, lengthOf, nameIn, runsIn } from "./annotations.js";
import { canCompare, chosenRows, costsIn, fewSamplesWords, isComparing } from "./costs.js";
import { recordings, sumOfCosts } from "./costs.js";
import { COROUTINE_ROW, extent, GPU_ROW, sheets, THREAD_ROW } from "./data.js";
import { byId, make, makeButton, swatch, withBar } from "./dom.js";
import { showCount, showMoment, showNumber, showShare, showTime } from "./format.js";
import { makeGrid } from "./grid.js";
import { goToRange } from "./jumps.js";
import { groupBy, lineByKey } from "./lines.js";
import { partsOfCosts, partsOfThread, partsView } from "./parts.js";
import { changeView, view } from "./state.js";
import { lifeOf, tidOf, timesOf } from "./times.js";
import { explained, stateLabel, stateMeaning } from "./words.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./annotations.js").Frames} Frames */
/** @typedef {{state: number, time: number, guessed: number}} StateTime */

const MOST_PARTS = 5;
const MOST_WAITS = 3;

/** @type {Record<number, string>} */
const ROW_NOUNS = { [THREAD_ROW]: "thread", [COROUTINE_ROW]: "coroutine" };

/** @param {number} samples */
function fewSamplesNote(samples) {
  const few = fewSamplesWords(samples);
  return few ? [make("p.faint", `The CPU time is shared out by ${few}.`)] : [];
}

/**
 * A wait with no Lua stack is an idle thread's, and is left out.
 * @param {Sheet} sheet
 */
function wholeRunView(sheet) {
  const [cpu, sleeps] = ["cpu", "blocked"].map((weight) =>
    costsIn(sheet, weight, { range: extent, rows: null }),
  );
  const waits = sleeps.list.filter(({ stack }) => stack);
  const [busy, asleep] = [sumOfCosts(cpu.list), sumOfCosts(waits)];
  const parts = [
    ...partsOfCosts(cpu.list, "cpu").slice(0, MOST_PARTS),
    ...partsOfCosts(waits, "wait").slice(0, MOST_WAITS),
  ];
  const length = showTime(sheet.facts.end - sheet.facts.begin);
  const scope = { range: extent, selection: null, rows: [] };
  /** @type {(isWait: boolean, whole: number) => HTMLElement} */
  const listOf = (isWait, whole) =>
    partsView(
      sheet,
      parts.filter(({ kind }) => (kind === "wait") === isWait),
      whole,
      scope,
    );
  return [
    make("h2", nameIn(sheet, "Where the time went")),
    make("p", "Threads were on a CPU for ", make("b", showTime(busy)), ` in ${length}.`),
    listOf(false, busy),
    ...(busy ? fewSamplesNote(cpu.samples) : []),
    ...(asleep > busy / 100
      ? [
          make("p", "They slept in Lua's calls for ", make("b", showTime(asleep)), "."),
          listOf(true, asleep),
        ]
      : []),
    ...(sheet.facts.run?.figures ?? []).map(([label, text]) =>
      make("p.figure", explained("b", label), " ", text),
    ),
  ];
}

export const drawOverview = () =>
  byId("overview").replaceChildren(...recordings().flatMap(wholeRunView));

export function drawComparisonOffer() {
  byId("comparison").hidden = !canCompare();
  if (!canCompare()) return;
  const flip = () => changeView({ compare: !view.compare, panel: "profile" });
  const [before, after] = sheets.map(
    ({ facts }) => `${facts.path} (${showTime(facts.end - facts.begin)})`,
  );
  const key = make("p", make("span.costlier", "Red"), " costs more after, and ");
  key.append(
    make("span.cheaper", "blue"),
    " less. One run of each cannot tell a change from noise; ",
  );
  key.append(make("code", "luaprof compare"), " can.");
  byId("comparison").replaceChildren(
    make("h2", "Two recordings"),
    make("p", `Before: ${before}`, make("br"), `After: ${after}`),
    make("p", makeButton("button", flip, isComparing() ? "Stop comparing" : "Compare them")),
    ...(isComparing() ? [key] : []),
  );
}

/**
 * The parts of the frame that is selected, or else of the worst.
 * @param {Frames} frames
 */
function frameParts(frames) {
  const { selection } = view;
  const near = selection ? runsIn(frames, selection) : [];
  const chosen = near.find(
    ({ worst }) =>
      worst.end === selection?.end && Math.max(worst.begin, extent.begin) === selection.begin,
  );
  const run = chosen ?? frames.runs.find(({ worst }) => worst.end === frames.worst.end);
  if (!run) return [];
  const { worst: range, tid } = run;
  const thread = frames.sheet.rows.find((row) => row.kind === THREAD_ROW && tidOf(row) === tid);
  if (!thread) return [];
  const { parts, samples } = partsOfThread(thread, range);
  const scope = {
    selection: { ...range, begin: Math.max(range.begin, extent.begin) },
    rows: [thread.key],
  };
  const which = range.end === frames.worst.end ? "worst" : "selected";
  const isMostlyCpu = parts[0].kind === "cpu";
  return [
    make("h2", nameIn(frames.sheet, `What the ${which} frame was made of`)),
    partsView(frames.sheet, parts.slice(0, MOST_PARTS), lengthOf(range), scope),
    ...(isMostlyCpu ? fewSamplesNote(samples) : []),
  ];
}

/** @param {Frames} frames */
function frameSummary(frames) {
  const { sheet, worst } = frames;
  const { count = 0, total = 0, run = 1, percentiles = [] } = sheet.facts.frames ?? {};
  const figures = ["median", "90%", "99%"].map((name, at) =>
    make("span", make("span.faint", name), make("b", showTime(percentiles[at]))),
  );
  const length = lengthOf(worst);
  const button = make(
    "button.worst",
    "Worst frame: ",
    make("b", showTime(length)),
    make("span.faint", ` at ${showMoment(Math.max(worst.begin, 0), length / 10)}`),
  );
  // On the press, since new data may replace the button before its release.
  button.onpointerdown = button.onclick = () => goToRange(worst);
  button.addEventListener("click", () => byId("frame-parts").scrollIntoView({ block: "nearest" }));
  const rate = showNumber((count * 1e9) / (total || 1), 3);
  return [
    make("h2", nameIn(sheet, "Frames")),
    make("p", `${showCount(count)} frame${count === 1 ? "" : "s"}, ${rate} a second`),
    make("p.percentiles", ...figures),
    button,
    ...(run > 1 ? [make("p.faint", `The chart has the worst of each ${showCount(run)}.`)] : []),
  ];
}

export const drawFrameParts = () =>
  byId("frame-parts").replaceChildren(...annotations.frames.flatMap(frameParts));

export function drawFrameSummary() {
  byId("frames").hidden = !annotations.frames.length;
  byId("frames").replaceChildren(...annotations.frames.flatMap(frameSummary));
}

/** @param {Row[]} rows of one sheet and one kind */
function stateTimesGrid(rows) {
  const [{ sheet, kind }] = rows;
  const each = rows.map((row) => timesOf(row, view.selection ?? view.range));
  const items = sheet.facts.states
    .map((_, state) => ({
      state,
      time: each.reduce((sum, { times }) => sum + times[state], 0),
      guessed: each.reduce((sum, { guessed }) => sum + guessed[state], 0),
    }))
    .filter(({ state, time }) => time && sheet.colours[state]);
  const whole = items.reduce((sum, { time }) => sum + time, 0);
  const count = rows.reduce((sum, row) => sum + (row.members || 1), 0);
  /** @param {StateTime} item */
  const nameOf = ({ state }) => stateLabel(sheet, state);
  /** @type {import("./grid.js").Column<StateTime>[]} */
  const columns = [
    {
      title: count > 1 ? `${showCount(count)} ${ROW_NOUNS[kind] ?? "row"}s` : "State",
      value: nameOf,
      cells: (item) => [
        make(
          "td",
          swatch(sheet.colours[item.state]),
          explained("span", nameOf(item), stateMeaning(sheet, item.state)),
        ),
      ],
    },
    {
      title: "Time",
      span: 2,
      value: ({ time }) => time,
      cells: ({ time, guessed }) => [
        make("td", `${guessed > time / 200 ? "≈ " : ""}${showTime(time)}`),
        withBar(make("td.faint", showShare(time, whole)), time / whole),
      ],
    },
  ];
  const name = `${ROW_NOUNS[kind] ?? "row"} states`;
  return makeGrid({
    name,
    columns,
    order: "Time",
    items,
    keyOf: nameOf,
    whenEmpty: "Not alive here.",
  });
}

/** Threads and coroutines get a table each, since a running coroutine's time is its thread's too. */
export function drawRowTimes() {
  const rows = [...(chosenRows() ?? [])].filter(({ kind }) => kind !== GPU_ROW);
  const lives = rows.flatMap((row) => lifeOf(row) ?? []);
  byId("row-times").hidden = !lives.length;
  if (!lives.length) return;
  const life = lives.reduce((all, { begin, end }) => ({
    begin: Math.min(all.begin, begin),
    end: Math.max(all.end, end),
  }));
  const names = view.rows.flatMap((key) => lineByKey.get(key)?.label ?? []).join(", ");
  const kinds = groupBy(rows, ({ sheet, kind }) => `${sheets.indexOf(sheet)} ${kind}`);
  const zoom = makeButton("button", () => goToRange(life), "Zoom to it");
  zoom.id = "zoom-rows";
  byId("row-times").replaceChildren(
    make("h2", `Time by state, ${view.selection ? "in the selection" : "in view"}`),
    make("div.heading", make("h3", names), zoom),
    make(
      "p.faint",
      `Seen for ${showTime(lengthOf(life))}, from ${showMoment(life.begin, lengthOf(life) / 10)}.`,
    ),
    ...kinds.map(([, same]) => stateTimesGrid(same)),
  );
}
