// The collector's long pauses, as marks on the rows that they held and on their heap's plot.
import { themeColour } from "./dom.js";
import { view } from "./state.js";

/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {{begin: number, end: number, pid: number, rows: number[]}} Pause */

/** @type {WeakMap<Sheet, Pause[]>} */
const pausesBySheet = new WeakMap();

/**
 * @param {Sheet} sheet
 * @param {import("./state.js").Range} range
 */
export function pausesIn(sheet, range) {
  const all = pausesBySheet.get(sheet) ?? [];
  for (let at = 5 * all.length; at < sheet.pauses.length; at += 5) {
    const [start, length, pid, thread, coroutine] = sheet.pauses.slice(at, at + 5);
    const begin = sheet.facts.offset + start;
    all.push({ begin, end: begin + length, pid, rows: [thread - 1, coroutine - 1] });
  }
  pausesBySheet.set(sheet, all);
  return all.filter(({ begin, end }) => end > range.begin && begin < range.end);
}

/**
 * A pause that is much narrower than a pixel is faint, so that many brief ones do not look long.
 * @param {CanvasRenderingContext2D} context
 * @param {Pause[]} pauses
 * @param {{top: number, width: number, height: number}} box that the range in view fills
 */
export function markPauses(context, pauses, { top, width, height }) {
  const scale = width / (view.range.end - view.range.begin);
  context.save();
  context.fillStyle = themeColour("pause");
  for (const { begin, end } of pauses) {
    const left = Math.max((begin - view.range.begin) * scale, 0);
    const length = Math.min((end - view.range.begin) * scale, width) - left;
    context.globalAlpha = Math.min(length + 0.15, 1);
    context.fillRect(left, top, Math.max(length, 1), height);
  }
  context.restore();
}
