// A function in the side panel: its source with time and bytes by line, its callers and callees.
import { chosenCosts, fewSamplesWords, isComparing, isInBytes, markOf } from "./costs.js";
import { recordings, scopeWords, showWeight, sumOfCosts } from "./costs.js";
import { sheets } from "./data.js";
import { byId, make, makeButton, withBar } from "./dom.js";
import { showShare } from "./format.js";
import { makeGrid } from "./grid.js";
import { addCost, callsOf, newSums } from "./profile.js";
import { callablesOf, codeLine, framesOf, functionAt, lineOfFrame, outdented } from "./stacks.js";
import { changeView, view } from "./state.js";
import { amountColumn, changeColumn, FUNCTION_ROWS, nameColumn, showChange } from "./table.js";
import { termMeaning, WEIGHT_WORDS } from "./words.js";

/** @typedef {import("./costs.js").Cost} Cost */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./profile.js").Sums} Sums */
/** @typedef {import("./stacks.js").Callable} Callable */
/** @typedef {{self: number, total: number, unsure: number, isOwn: boolean}} LineCost */
/** @typedef {{weight: string, costs: Cost[]}} Measure */

const CONTEXT_LINES = 4; // as a recording keeps on each side of a frame's line

/**
 * The costs of a function's file by line. Those of its other functions are there too, or as context
 * they would seem to cost nothing. Line 0 has what this function spent on an unknown line.
 * @param {Sheet} sheet
 * @param {Callable} callable
 * @param {Cost[]} costs
 */
function costsByLine(sheet, callable, costs) {
  /** @type {Map<number, LineCost>} */
  const lines = new Map();
  for (const cost of costs.filter((each) => each.sheet === sheet)) {
    const counted = new Set();
    for (const at of framesOf(sheet, cost.stack)) {
      const [{ source, file, whole }, number] = [functionAt(sheet, at), lineOfFrame(sheet, at)];
      const isOwn = whole === callable.whole;
      if (source !== callable.source || file !== callable.file || !(number || isOwn)) continue;
      const line = lines.get(number) ?? { self: 0, total: 0, unsure: 0, isOwn };
      lines.set(number, line);
      line.isOwn ||= isOwn;
      if (!counted.has(number)) line.total += cost.amount;
      if (at === cost.stack && !cost.leaf) line.self += cost.amount;
      if (at === cost.stack) line.unsure += cost.unsure;
      counted.add(number);
    }
  }
  return lines;
}

/**
 * The definition, the lines at which the function was ever seen, and those around them.
 * @param {Sheet} sheet
 * @param {Callable} callable
 * @param {Record<number, string>} texts
 */
function knownLines(sheet, { whole, defined }, texts) {
  const numbers = new Set(defined in texts ? [defined] : []);
  for (let stack = 1; 3 * stack < sheet.stacks.length; stack++) {
    const line = lineOfFrame(sheet, stack);
    if (!line || functionAt(sheet, stack).whole !== whole) continue;
    numbers.add(line);
    for (let near = Math.max(line - CONTEXT_LINES, defined); near <= line + CONTEXT_LINES; near++)
      if (near in texts) numbers.add(near);
  }
  return [...numbers].sort((a, b) => a - b);
}

/**
 * @param {string} weight
 * @param {Map<number, LineCost>} lines
 */
function lineColumn(weight, lines) {
  const own = [...lines].filter(([, line]) => line.isOwn);
  const whole = own.reduce((sum, [, line]) => sum + line.total, 0);
  const [hottest] = own.sort((a, b) => b[1].total - a[1].total).find(([number]) => number) ?? [];
  /** @param {number} number */
  const cell = (number) => {
    const line = lines.get(number);
    if (!line) return make("td");
    const text = markOf(line.total, line.unsure) + showWeight(line.total, weight);
    const element = line.isOwn
      ? withBar(make("td", text), line.total / whole)
      : make("td.faint", text);
    element.title = `${text} with callees; ${showWeight(line.self, weight)} in the line itself`;
    return element;
  };
  return { weight, hottest, hasUnknown: lines.has(0), cell };
}

/**
 * @param {Sheet} sheet
 * @param {Callable} callable
 * @param {Measure[]} measures
 */
function listingOf(sheet, callable, measures) {
  const texts = sheet.facts.sources?.[callable.source] ?? {};
  const numbers = knownLines(sheet, callable, texts);
  const columns = measures
    .map(({ weight, costs }) => ({ weight, lines: costsByLine(sheet, callable, costs) }))
    .filter(
      ({ weight, lines }) => weight === view.weight || [...lines.values()].some((l) => l.isOwn),
    )
    .map(({ weight, lines }) => lineColumn(weight, lines));
  const marked = view.line || columns.find(({ weight }) => weight === view.weight)?.hottest;
  /** @type {(number: number, shown: string, text: string) => HTMLElement} */
  const rowOf = (number, shown, text) =>
    make(
      number === marked ? "tr.here" : "tr",
      ...columns.map(({ cell }) => cell(number)),
      make("td.faint", shown),
      codeLine(number > 0 ? "td.text" : "td.text.faint", text),
    );
  const rows = outdented(numbers.map((number) => texts[number] ?? "")).flatMap((text, at) => [
    ...(at && numbers[at] > numbers[at - 1] + 1 ? [rowOf(-1, "⋮", "")] : []),
    rowOf(numbers[at], `${numbers[at]}`, text),
  ]);
  if (columns.some(({ hasUnknown }) => hasUnknown)) rows.push(rowOf(0, "?", "(an unknown line)"));
  const headings = [...columns.map(({ weight }) => WEIGHT_WORDS[weight][0]), "Line"];
  const head = make(
    "tr",
    ...headings.map((text) => make("th", text)),
    make("th.text", callable.file),
  );
  const listing = make("div.listing", make("table", make("thead", head), make("tbody", ...rows)));
  [listing.tabIndex, listing.role, listing.ariaLabel] = [0, "group", `Lines of ${callable.file}`];
  const lack =
    "The page has no source for it. Code from a string needs luaprof view --full-command.";
  return [
    ...(sheets.length > 1 ? [make("p", "In ", make("b", sheet.facts.path))] : []),
    ...(numbers.some((number) => number in texts) ? [] : [make("p.faint", lack)]),
    ...(rows.length ? [listing] : []),
  ];
}

/**
 * A function's sums, and those of its callers and callees. Each counts once in a recursion.
 * @param {string} label
 * @param {Cost[]} costs
 */
function neighboursOf(label, costs) {
  const sums = newSums({ whole: label, name: label, isUsers: false });
  /** @type {Map<string, Sums>[]} */
  const [callers, callees] = [new Map(), new Map()];
  for (const cost of costs) {
    const calls = callsOf(cost);
    const depths = [...calls.keys()].filter((depth) => calls[depth].whole === label);
    if (depths.length) addCost(sums, cost, !depths[0]);
    for (const known of [callers, callees]) {
      const near = depths.flatMap((depth) => calls[depth + (known === callers ? 1 : -1)] ?? []);
      for (const [whole, callable] of new Map(near.map((each) => [each.whole, each]))) {
        const own = known.get(whole) ?? newSums(callable);
        known.set(whole, own);
        addCost(own, cost, false);
      }
    }
  }
  return { sums, callers: [...callers.values()], callees: [...callees.values()] };
}

/**
 * @param {string} title
 * @param {Sums[]} items
 * @param {number} whole
 */
function neighbourGrid(title, items, whole) {
  const [label] = WEIGHT_WORDS[view.weight];
  const amount = isComparing()
    ? changeColumn("Change", "total")
    : amountColumn(label, "total", whole);
  const columns = [nameColumn(title), amount];
  const grid = { ...FUNCTION_ROWS, name: title.toLowerCase(), columns, order: amount.title, items };
  return items.length ? [makeGrid(grid)] : [];
}

/**
 * @param {Sums} sums
 * @param {import("./costs.js").Costs} costs
 */
function sumsWords({ total, self, estimated, before }, { list, samples }) {
  const [label] = WEIGHT_WORDS[view.weight];
  if (isComparing())
    return `${label}: ${showWeight(before.total)} before, ${showWeight(total)} after (${showChange(total - before.total)}).`;
  const scope = view.weight === "live" ? "at the end" : scopeWords();
  if (!total) return `${label}: none ${scope}.`;
  const few = fewSamplesWords(samples);
  return [
    `${label}: ${showWeight(total)} with callees, ${markOf(self, estimated)}${showWeight(self)} in itself.`,
    `That is ${showShare(total, sumOfCosts(list))} of all ${scope}${few && `; ${few}`}.`,
  ].join(" ");
}

/** @param {import("./costs.js").Costs} chosen the costs of the chosen weight */
function sourceContent(chosen) {
  const other = isInBytes(view.weight) ? "cpu" : "alloc";
  const measures = [
    { weight: view.weight, costs: chosen.list },
    { weight: other, costs: chosenCosts(other).list },
  ].sort((a, b) => +isInBytes(a.weight) - +isInBytes(b.weight));
  const found = recordings().flatMap((sheet) => {
    const callable = callablesOf(sheet).find(({ whole, file }) => file && whole === view.source);
    return callable ? [{ sheet, callable }] : [];
  });
  const { sums, callers, callees } = neighboursOf(view.source, chosen.list);
  const { name = view.source, file = "", defined = 0 } = found.at(-1)?.callable ?? {};
  const place = defined ? `Defined at ${file}:${defined}` : file && `The top level of ${file}`;
  return [
    make(
      "div.heading",
      make("h3", name),
      makeButton("button.close", () => changeView({ source: "", line: 0 }), "Close"),
    ),
    make("p.faint", place || termMeaning(name) || "It is not Lua, so it has no source here."),
    make("p.sums", sumsWords(sums, chosen)),
    ...found.flatMap(({ sheet, callable }) => listingOf(sheet, callable, measures)),
    ...neighbourGrid("Callers", callers, sums.total),
    ...neighbourGrid("Callees", callees, sums.total),
  ];
}

let shownSource = ""; // the function and line that the listings were last scrolled to

/** @param {import("./costs.js").Costs} costs of the chosen weight */
export function drawSource(costs) {
  const panel = byId("function");
  const listings = () => [...panel.querySelectorAll(".listing")];
  const [scrolls, wanted] = [listings().map((box) => box.scrollTop), `${view.source}:${view.line}`];
  panel.replaceChildren(...(view.source ? sourceContent(costs) : []));
  listings().forEach((box, at) => {
    const here = /** @type {HTMLElement | null} */ (box.querySelector(".here"));
    const middle = here ? here.offsetTop - (box.clientHeight - here.offsetHeight) / 2 : 0;
    box.scrollTop = wanted === shownSource ? scrolls[at] : middle;
  });
  shownSource = wanted;
}
