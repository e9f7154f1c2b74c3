// Arranges the rows as a tree of inputs, processes and body functions, and lists the lines that
// its folds, the search and the order leave to be drawn.
import { COROUTINE_ROW, GPU_ROW, onData, sheets } from "./data.js";
import { showCount } from "./format.js";
import { hashOf, lanesOf, zoneName } from "./lanes.js";
import { frameAt } from "./stacks.js";
import { toggled, view } from "./state.js";
import { timeInState } from "./times.js";
import { entityWords, inputLabel } from "./words.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */

/**
 * @typedef {object} Line
 * @property {string} key
 * @property {string} label
 * @property {string} note
 * @property {string} about what it is, and what its note means
 * @property {Row[]} rows all that it stands for
 * @property {Line[]} children none for a row's own line
 * @property {Line[]} ancestors
 * @property {boolean} foldedAtFirst
 * @property {import("./lanes.js").Lane} [lane] what it shows in the place of states
 * @property {Line[]} [laneLines] those that follow a row's own
 */

const LARGE_GROUP = 24; // rows; a larger group starts folded
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });
const FEW_PROCESSES = 6; // with more, those without coroutines start folded

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} nameOf
 */
export function groupBy(items, nameOf) {
  /** @type {Map<string, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const name = nameOf(item);
    if (!groups.get(name)?.push(item)) groups.set(name, [item]);
  }
  return [...groups];
}

/**
 * The lines for a row's zones and names. A name that never changes is the row's label instead.
 * @param {Row} row
 * @returns {Line[]}
 */
function laneLines(row) {
  const lanes = lanesOf(row).filter(
    ({ depth, first, limit, sheet }) =>
      depth ||
      (!row.members && sheet.tag.subarray(first, limit).some((tag) => tag !== sheet.tag[first])),
  );
  return lanes.map((lane, at) => ({
    key: row.key,
    label: lane.depth ? (lanes[at - 1]?.depth ? "" : "zones") : "names",
    note: "",
    about: lane.depth ? `Zones at depth ${lane.depth}` : "The names that the program gave it",
    rows: [row],
    children: [],
    ancestors: [],
    foldedAtFirst: false,
    lane,
  }));
}

/** @param {string} id such as "coroutine 4" */
const shortId = (id) => id.replace(/^coroutine (?=\d+$)/, "#");

/**
 * @param {Row} row
 * @returns {Line}
 */
function rowLine(row) {
  const { own: id, whole } = row.process ? entityWords(row.entity) : { own: row.entity, whole: "" };
  const label = row.members
    ? `${showCount(row.members)} others, together`
    : row.label || row.task || id;
  const note = [(row.label || row.task) && shortId(id), row.failed && "failed"]
    .filter(Boolean)
    .join(" ");
  const lanes = laneLines(row);
  const own = row.kind === GPU_ROW ? lanes.shift()?.lane : undefined;
  return {
    key: row.key,
    label,
    note,
    about: row.members ? "The least busy coroutines share a row." : whole,
    rows: [row],
    children: [],
    ancestors: [],
    foldedAtFirst: lanes.length > LARGE_GROUP,
    lane: own,
    laneLines: lanes,
  };
}

/**
 * @param {Row[]} rows
 * @param {number} [kind] if not all
 */
function countRows(rows, kind) {
  const wanted = rows.filter((row) => (kind ? row.kind === kind : row.kind !== GPU_ROW));
  return wanted.reduce((sum, row) => sum + (row.members || 1), 0);
}

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) =>
  count ? `${showCount(count)} ${noun}${count > 1 ? "s" : ""}` : "";

/**
 * @param {string} level
 * @param {string} label
 * @param {Line[]} children
 * @param {boolean} foldedAtFirst
 * @returns {Line}
 */
function groupLine(level, label, children, foldedAtFirst) {
  const rows = children.flatMap((child) => child.rows);
  const [all, coroutines] = [countRows(rows), countRows(rows, COROUTINE_ROW)];
  const isOfOneKind = level !== "p" && level !== "s";
  const counts = [
    counted(all - coroutines, rows[0].process ? "thread" : "row"),
    counted(coroutines, "coroutine"),
  ].filter(Boolean);
  const name = hashOf(level === "g" || level === "t" ? rows[0].process + label : label);
  return {
    key: `${level}${sheets.indexOf(rows[0].sheet)}.${name.toString(36)}`,
    label,
    note: isOfOneKind ? `× ${showCount(all)}` : (counts.at(-1) ?? ""),
    about: counts.join(" and "),
    rows,
    children,
    ancestors: [],
    foldedAtFirst,
  };
}

/**
 * The coroutines of one body function.
 * If the program gave them all one name, that leads its label.
 * @param {string} body
 * @param {Row[]} members
 */
function bodyLine(body, members) {
  const line = groupLine("g", body, members.map(rowLine), members.length > LARGE_GROUP);
  const [name, ...others] = new Set(members.map((row) => row.label).filter(Boolean));
  const isNamed = name && !others.length && members[0].sheet.facts.run && !body.startsWith(name);
  return isNamed ? { ...line, label: `${name} · ${body}` } : line;
}

/** @param {Row[]} rows of one process */
function processLines(rows) {
  const threads = rows.filter((row) => row.kind !== COROUTINE_ROW).map(rowLine);
  if (!rows[0].process)
    threads.sort((a, b) => NATURAL_ORDER.compare(a.rows[0].entity, b.rows[0].entity));
  const bodies = groupBy(
    rows.filter((row) => row.kind === COROUTINE_ROW),
    (row) => row.group,
  );
  const groups = bodies.map(([body, members]) => {
    if (members.length > 1) return bodyLine(body || "coroutines", members);
    const line = rowLine(members[0]);
    if (members[0].label && members[0].sheet.facts.run) return line;
    return { ...line, label: body || line.label, note: line.note || shortId(line.label) };
  });
  const isCrowded = threads.length > LARGE_GROUP && rows[0].process;
  return [...(isCrowded ? [groupLine("t", "threads", threads, true)] : threads), ...groups];
}

/** @param {Sheet} sheet */
function sheetLines(sheet) {
  const processes = groupBy(sheet.rows, (row) => row.process);
  return processes.flatMap(([name, rows], place) => {
    const lines = processLines(rows);
    if (!name) return lines;
    if (rows.length === 1 && rows[0].kind !== COROUTINE_ROW)
      return [{ ...lines[0], label: rows[0].label || name }];
    const isMinor = place > 0 && !rows.some((row) => row.kind === COROUTINE_ROW);
    return [groupLine("p", name, lines, isMinor && processes.length > FEW_PROCESSES)];
  });
}

/**
 * Folds one-thread processes of one name into a group: a server that shells out starts many.
 * @param {Line[]} lines
 */
function gatherRepeats(lines) {
  const kinds = groupBy(lines, (line) =>
    line.children.length || !line.rows[0].process ? line.key : `=${line.label}`,
  );
  return kinds.map(([, same]) =>
    same.length > 1 ? groupLine("r", `${same[0].label} processes`, same, true) : same[0],
  );
}

/** @type {Map<string, Line>} */
export const lineByKey = new Map();

/**
 * @param {Line[]} lines
 * @param {Line[]} ancestors
 */
function linkLines(lines, ancestors) {
  for (const line of lines) {
    line.ancestors = ancestors;
    lineByKey.set(line.key, line);
    if (line.children.length) linkLines(line.children, [...ancestors, line]);
    for (const laneLine of line.laneLines ?? []) laneLine.ancestors = [...ancestors, line];
  }
  return lines;
}

/** @param {Sheet} sheet */
function inputLines(sheet) {
  const lines = gatherRepeats(sheetLines(sheet));
  const label = [...new Set([inputLabel(sheet), sheet.facts.title || sheet.facts.path])].join(": ");
  return sheets.length > 1 && lines.length ? [groupLine("s", label, lines, false)] : lines;
}

/** @type {Line[]} */
let topLines = [];

/** @type {{text: string, rows: Set<Row> | null}} */
let lastSearch = { text: "", rows: null };

onData(() => {
  lineByKey.clear();
  topLines = linkLines(sheets.flatMap(inputLines), []);
  lastSearch = { text: "", rows: null };
});

/**
 * The rows in which the text is a name, a zone, a call, or a frame of any stack.
 * @param {Sheet} sheet
 * @param {string} text in lower case
 */
function matchingRows(sheet, text) {
  /** @param {string} name */
  const has = (name) => name.toLowerCase().includes(text);
  const inStack = [false];
  for (let stack = 1; 3 * stack < sheet.stacks.length; stack++) {
    const { here, whole } = frameAt(sheet, stack);
    inStack.push(inStack[sheet.stacks[3 * stack]] || has(here) || has(whole));
  }
  const inTag = [
    false,
    ...sheet.facts.tags.map(([, stack, call, note]) => inStack[stack] || has(call) || has(note)),
  ];
  const inName = inStack.map((_, path) => path > 0 && has(zoneName(sheet, path)));
  /** @param {import("./lanes.js").Lane} lane */
  const inLane = (lane) => lane.sheet.tag.subarray(lane.first, lane.limit).some((at) => inName[at]);
  const sampled = new Set();
  for (let at = 0; at < sheet.samples.length; at += 5) {
    if (inStack[sheet.samples[at + 3]])
      sampled.add((sheet.samples[at + 2] || sheet.samples[at + 1]) - 1);
  }
  return sheet.rows.filter(
    (row) =>
      [row.entity, entityWords(row.entity).own, row.label, row.task, row.process, row.group].some(
        has,
      ) ||
      sampled.has(row.index) ||
      lanesOf(row).some(inLane) ||
      sheet.tag.subarray(row.first, row.limit).some((tag) => inTag[tag]),
  );
}

/** The rows that the search finds, or null without one. */
export function foundRows() {
  const text = view.search.trim().toLowerCase();
  if (text !== lastSearch.text) {
    lastSearch = {
      text,
      rows: text ? new Set(sheets.flatMap((sheet) => matchingRows(sheet, text))) : null,
    };
  }
  return lastSearch.rows;
}

/**
 * The line's rows, less those that the search hides.
 * @param {Line} line
 */
export function shownRows(line) {
  const found = foundRows();
  return found ? line.rows.filter((row) => found.has(row)) : line.rows;
}

/**
 * Folds that are changed during a search hold for that search only.
 * @param {Line} line
 */
const foldKey = (line) => (foundRows() ? `${line.key}?${hashOf(lastSearch.text)}` : line.key);

/**
 * A search opens every group, unless it is the group's own name that it has found.
 * @param {Line} line
 */
export function isFolded(line) {
  const hidesMatches = foundRows() && !line.label.toLowerCase().includes(lastSearch.text);
  return (line.foldedAtFirst && !hidesMatches) !== view.flipped.includes(foldKey(line));
}

/**
 * What `view.flipped` becomes when a line is folded or unfolded.
 * @param {Line} line
 */
export const withFold = (line) => toggled(view.flipped, foldKey(line));

/** The order that lists rows alone, without their processes and groups. */
export const LIFETIME = "lifetime";

/**
 * The line's time in the chosen range, in the state that the rows are sorted by. A row that stands
 * for many has no lifetime.
 * @param {Line} line
 */
export function sortTime(line) {
  if (view.sort !== LIFETIME)
    return timeInState(shownRows(line), view.selection ?? view.range, view.sort);
  const [{ sheet, totals, members }] = line.rows;
  return members
    ? 0
    : totals.reduce((sum, time, state) => sum + (sheet.colours[state] ? time : 0), 0);
}

/** @type {(line: Line) => Line[]} */
const leavesOf = (line) => (line.children.length ? line.children.flatMap(leavesOf) : [line]);

/**
 * @param {Line[]} lines
 * @returns {Line[]}
 */
export function listLines(lines = topLines) {
  const shown = (view.sort === LIFETIME ? lines.flatMap(leavesOf) : lines)
    .filter((line) => shownRows(line).length)
    .map((line) => ({ line, time: view.sort ? sortTime(line) : 0 }));
  return shown
    .sort((a, b) => b.time - a.time)
    .flatMap(({ line }) =>
      isFolded(line) ? [line] : [line, ...(line.laneLines ?? listLines(line.children))],
    );
}
