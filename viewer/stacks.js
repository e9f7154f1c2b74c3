// Stacks, and how they are shown. A stack is its innermost frame and the stack of its caller.
import { sheets } from "./data.js";
import { make, makeButton } from "./dom.js";
import { changeView } from "./state.js";

/** @typedef {import("./data.js").Sheet} Sheet */

/**
 * @typedef {object} Callable
 * @property {string} whole its label on the whole page, with the line of its definition
 * @property {string} name
 * @property {string} file empty unless it is Lua
 * @property {number} defined
 * @property {boolean} isUsers
 * @property {number} source its key in the sheet's sources
 */

const EXCERPT_LINES = 3; // on each side of a frame's line
const DEEPEST_HANG = 10; // characters

/** @type {Callable} */
const NO_FUNCTION = { whole: "?", name: "?", file: "", defined: 0, isUsers: false, source: 0 };

/** @type {WeakMap<Sheet, Callable[]>} */
const callablesBySheet = new WeakMap();

/**
 * Functions of files whose paths end alike get a number. A function that has a counterpart in the
 * second of two recordings takes that one's label.
 * @param {Sheet} sheet
 * @returns {Callable[]}
 */
function listCallables({ facts: { functions = [], counterparts = [] } }) {
  /** @type {Map<string, number[]>} */
  const sourcesByLabel = new Map();
  return functions.map(([name, file, defined, isUsers, source], id) => {
    const label = file ? `${name} ${file}${defined ? `:${defined}` : ""}` : name;
    const sources = sourcesByLabel.get(label) ?? [];
    sourcesByLabel.set(label, sources);
    const rank = sources.indexOf(source) + 1 || sources.push(source);
    const own = rank > 1 && file ? `${label} (${rank})` : label;
    const whole = counterparts[id] ? callablesOf(sheets[1])[counterparts[id]].whole : own;
    return { whole, name, file, defined, isUsers: isUsers > 0, source };
  });
}

/** @param {Sheet} sheet */
export function callablesOf(sheet) {
  const known = callablesBySheet.get(sheet) ?? listCallables(sheet);
  callablesBySheet.set(sheet, known);
  return known;
}

/**
 * The stack and those of its callers, innermost first.
 * @param {Sheet} sheet
 * @param {number} stack
 */
export function framesOf(sheet, stack) {
  const frames = [];
  for (let at = stack; at; at = sheet.stacks[3 * at]) frames.push(at);
  return frames;
}

/**
 * @param {Sheet} sheet
 * @param {number} stack
 */
export const functionAt = (sheet, stack) =>
  callablesOf(sheet)[sheet.stacks[3 * stack + 1]] ?? NO_FUNCTION;

/**
 * The line that the innermost frame was at; 0 if it is not known.
 * @param {Sheet} sheet
 * @param {number} stack
 */
export const lineOfFrame = (sheet, stack) => sheet.stacks[3 * stack + 2];

/**
 * `here` never has the definition's line in the place of an unknown one.
 * @param {Sheet} sheet
 * @param {number} stack
 */
export function frameAt(sheet, stack) {
  const [{ name, file, isUsers, whole }, line] = [
    functionAt(sheet, stack),
    lineOfFrame(sheet, stack),
  ];
  return { line, isUsers, whole, here: file ? `${name} ${file}${line ? `:${line}` : ""}` : name };
}

/**
 * The stack from its innermost frame of the user's; failing that, of Lua; failing that, all of it.
 * @param {Sheet} sheet
 * @param {number} stack
 */
export function leadOf(sheet, stack) {
  const frames = framesOf(sheet, stack);
  return (
    frames.find((at) => functionAt(sheet, at).isUsers) ??
    frames.find((at) => functionAt(sheet, at).file) ??
    stack
  );
}

/**
 * The change of the view that shows a frame's function in the side panel, with its line marked.
 * @param {Sheet} sheet
 * @param {number} stack
 */
export const sourceOfFrame = (sheet, stack) => ({
  source: functionAt(sheet, stack).whole,
  line: lineOfFrame(sheet, stack),
  side: true,
});

/** @param {string} label of a function */
export const openSource = (label) => changeView({ source: label, line: 0, side: true });

/**
 * A function's label, in which the place of its definition is faint.
 * @param {{whole: string, name: string, isUsers: boolean}} callable
 */
export function functionLabel({ whole, name, isUsers }) {
  const own = whole.startsWith(name) ? name : whole;
  const place = make("span.faint.defined", whole.slice(own.length));
  const label = make(isUsers ? "span" : "span.faint", own, place);
  label.title = place.textContent ? `${own}, defined at${place.textContent}` : own;
  return label;
}

/**
 * Takes off the indentation that all lines share.
 * @param {string[]} texts
 */
export function outdented(texts) {
  const indents = texts.filter((text) => text.trim()).map((text) => text.search(/\S/));
  const shared = indents.reduce((least, indent) => Math.min(least, indent), Infinity);
  return texts.map((text) => text.slice(shared));
}

/**
 * A line of source. Where it wraps, it goes on to the right of its own indentation.
 * @param {string} name as for `make`
 * @param {string} text
 */
export function codeLine(name, text) {
  const spaced = text.replace(/^\s+/, (blanks) => blanks.replaceAll("\t", "    "));
  const element = make(name, spaced);
  const hang = Math.min(spaced.search(/\S|$/) + 2, DEEPEST_HANG);
  [element.style.paddingLeft, element.style.textIndent] = [`${hang}ch`, `-${hang}ch`];
  return element;
}

/**
 * The lines around a frame, or nothing.
 * @param {Sheet} sheet
 * @param {number} stack
 */
function excerptAt(sheet, stack) {
  const here = lineOfFrame(sheet, stack);
  const texts = sheet.facts.sources?.[functionAt(sheet, stack).source] ?? {};
  if (!(here in texts)) return [];
  const around = Array.from(
    { length: 2 * EXCERPT_LINES + 1 },
    (_, at) => here - EXCERPT_LINES + at,
  );
  const numbers = around.filter((number) => number in texts);
  const lines = outdented(numbers.map((number) => texts[number])).map((text, at) =>
    make(
      numbers[at] === here ? "div.here" : "div",
      make("span.faint", `${numbers[at]}`),
      codeLine("span", text),
    ),
  );
  return [make("pre.source", ...lines)];
}

/**
 * A list of frames. Each of a whole one leads to its function's source.
 * @param {Sheet} sheet
 * @param {number} stack
 * @param {{most?: number, open?: number}} options `open` is the frame to show some source of
 */
export function stackView(sheet, stack, { most = Infinity, open }) {
  const frames = framesOf(sheet, stack);
  const items = frames.slice(0, most).map((at) => {
    const { here, isUsers } = frameAt(sheet, at);
    const show = () => changeView(sourceOfFrame(sheet, at));
    return make(
      isUsers ? "li" : "li.library",
      most < Infinity ? here : makeButton("button", show, here),
      ...(at === open ? excerptAt(sheet, at) : []),
    );
  });
  if (frames.length > most) items.push(make("li.library", `and ${frames.length - most} more`));
  return make("ol.stack", ...items);
}
