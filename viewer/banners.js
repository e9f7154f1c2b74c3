// Notes that lie over the timeline until they are closed, each with a command to copy.
import { extent, sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { quoteForShell, showMoment } from "./format.js";

/** @typedef {import("./state.js").Range} Range */

const LEAST_MARGIN = 5e8; // nanoseconds around a moment that the page does not hold

let isDetailDeclined = false;

/**
 * @param {string} id
 * @param {string} sentence empty to hide the banner
 * @param {string} command
 */
function showBanner(id, sentence, command) {
  const words = make("span", sentence, make("code", command));
  const shown = /** @type {Element} */ (byId(id).firstElementChild);
  byId(id).hidden = !sentence;
  if (!words.isEqualNode(shown)) shown.replaceWith(words);
}

/** A command counts from the earliest input that it names; a window may have left out others. */
const commandOrigin = () => Math.min(...sheets.map(({ facts }) => facts.offset));

/** @param {Range} range */
function commandFor(range) {
  const begin = Math.max(Math.floor(range.begin), commandOrigin());
  const files = sheets.map(({ facts }) => quoteForShell(facts.path)).join(" ");
  return `luaprof view -o detail.html --begin ${begin - commandOrigin()}ns --duration ${Math.ceil(range.end) - begin}ns ${files}`;
}

/**
 * @param {string[]} lacking the kinds of things that lack detail
 * @param {Range} range
 */
export function offerDetail(lacking, range) {
  const isZoomed = range.end - range.begin < extent.end - extent.begin;
  const sentence = `Some ${lacking.join(" and ")} here are merged. For full detail: `;
  const isWanted = lacking.length && isZoomed && !isDetailDeclined;
  showBanner("coarse", isWanted ? sentence : "", isWanted ? commandFor(range) : "");
}

/** @param {Range} range */
export const isOnTimeline = (range) => range.end >= extent.begin && range.begin <= extent.end;

/**
 * The live page lists things from the whole run, and its timeline has only the last seconds.
 * Returns whether a range is on the timeline, and if not, says so and how to see it.
 * @param {Range} range
 */
export function checkReach(range) {
  const margin = Math.max(range.end - range.begin, LEAST_MARGIN);
  const side = range.end < extent.begin ? "older" : "newer";
  const sentence = `That was at ${showMoment(range.begin, 1e7)}, which is ${side} than the timeline. `;
  if (isOnTimeline(range)) showBanner("beyond", "", "");
  else if (range.end < commandOrigin())
    showBanner("beyond", `${sentence}The recording no longer holds it.`, "");
  else
    showBanner(
      "beyond",
      `${sentence}To see it: `,
      commandFor({ begin: range.begin - margin, end: range.end + margin }),
    );
  return isOnTimeline(range);
}

export const closeBeyond = () => (byId("beyond").hidden = true);

export function watchBanners() {
  byId("close-beyond").onclick = closeBeyond;
  byId("close-coarse").onclick = () => (byId("coarse").hidden = isDetailDeclined = true);
}
