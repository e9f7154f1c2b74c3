// Stacks, and how they are shown. A stack is its innermost frame and the stack of its caller.
import { make } from "./dom.js";

/** @typedef {import("./data.js").Sheet} Sheet */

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
export function frameAt(sheet, stack) {
  const [name, file, defined, isUsers] = sheet.facts.functions?.[sheet.stacks[3 * stack + 1]] ?? [
    "?",
    "",
    0,
    0,
  ];
  const line = sheet.stacks[3 * stack + 2];
  /** @param {number} at */
  const label = (at) => (file ? `${name} ${file}${at ? `:${at}` : ""}` : name);
  return { line, isUsers: isUsers > 0, here: label(line || defined), whole: label(defined) };
}

/**
 * @param {{first: number, lines: string[]}} source
 * @param {number} here
 */
function sourceView(source, here) {
  const indents = source.lines.filter((text) => text.trim()).map((text) => text.search(/\S/));
  const shared = Math.min(...indents);
  const lines = source.lines.map((text, index) => {
    const number = source.first + index;
    return make(
      number === here ? "div.here" : "div",
      make("span.faint", `${number}`),
      text.slice(shared),
    );
  });
  return make("pre.source", ...lines);
}

/**
 * A list of frames. With `open`, a frame whose source is known shows it on a click.
 * @param {Sheet} sheet
 * @param {number} stack
 * @param {{most?: number, open?: number}} options `open` is the frame to show the source of first
 */
export function stackView(sheet, stack, { most = Infinity, open }) {
  const frames = framesOf(sheet, stack);
  const items = frames.slice(0, most).map((at) => {
    const frame = frameAt(sheet, at);
    const source = open === undefined ? undefined : sheet.facts.sources?.[at];
    const item = make(frame.isUsers ? "li" : "li.library");
    if (!source) {
      item.append(frame.here);
      return item;
    }
    const [button, lines] = [make("button", frame.here), sourceView(source, frame.line)];
    lines.hidden = at !== open;
    button.onclick = () => (lines.hidden = !lines.hidden);
    item.append(button, lines);
    return item;
  });
  if (frames.length > most) items.push(make("li.library", `and ${frames.length - most} more`));
  return make("ol.stack", ...items);
}
