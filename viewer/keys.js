// The keyboard. The part that has the focus takes a key first, and marks it by preventing its
// default. What is left acts on the timeline, except that other parts keep the keys that scroll.
import { showAll, switchTheme, zoomToSelection } from "./controls.js";
import { extent } from "./data.js";
import { byId, showTooltip } from "./dom.js";
import { forgetPointer } from "./focus.js";
import { cursorIndex, LINE_HEIGHT, moveCursor } from "./labels.js";
import { showHelp } from "./legend.js";
import { keepStates, statesAt } from "./pointer.js";
import { changeView, panView, view, zoomView } from "./state.js";
import { markedTime, markMoment, xOf } from "./timeline.js";

const MARK_STEP = 1 / 50; // of the width
const FINE_MARK_STEP = 1 / 500;
const PAN_STEP = 0.15;

/** @param {number} lines */
const scrollLines = (lines) => changeView({ scroll: view.scroll + lines * LINE_HEIGHT });

/** The part of the width at which the mark is, or the middle. */
function markedPart() {
  const part = (markedTime() - view.range.begin) / (view.range.end - view.range.begin);
  return part >= 0 && part <= 1 ? part : 0.5;
}

/** @type {Record<string, () => void>} */
const PAGE_KEYS = {
  w: () => zoomView(1 / 1.5, markedPart()),
  s: () => zoomView(1.5, markedPart()),
  a: () => panView(view.range, -PAN_STEP),
  d: () => panView(view.range, PAN_STEP),
  0: showAll,
  z: zoomToSelection,
  t: switchTheme,
  "/": () => /** @type {HTMLInputElement} */ (byId("search")).select(),
  "?": showHelp,
  escape: () =>
    changeView(view.source && view.side ? { source: "", line: 0 } : { selection: null, rows: [] }),
};

/** @type {Record<string, string>} */
const KEY_SYNONYMS = { "+": "w", "=": "w", "-": "s" };

/** @type {Record<string, () => void>} while no part has the focus */
const SCROLL_KEYS = {
  arrowleft: PAGE_KEYS.a,
  arrowright: PAGE_KEYS.d,
  arrowup: () => scrollLines(-3),
  arrowdown: () => scrollLines(3),
  pageup: () => scrollLines(-20),
  pagedown: () => scrollLines(20),
  home: showAll,
};

/** @param {KeyboardEvent} event */
export function isForThePage(event) {
  const isTyping =
    event.target instanceof Element &&
    event.target.closest("input:not([type=checkbox]), select, dialog");
  return !(event.defaultPrevented || isTyping || event.ctrlKey || event.metaKey || event.altKey);
}

/** @param {KeyboardEvent} event */
function onPageKey(event) {
  const key = KEY_SYNONYMS[event.key] ?? event.key.toLowerCase();
  const action = PAGE_KEYS[key] ?? (event.target === document.body && SCROLL_KEYS[key]);
  if (!action || !isForThePage(event)) return;
  event.preventDefault();
  action();
}

/**
 * With Shift, selects as in a text: from where the mark was, or from the selection's other end.
 * @param {KeyboardEvent} event
 */
function stepMark({ key, shiftKey, ctrlKey }) {
  const { range, selection } = view;
  const length = range.end - range.begin;
  const from = Math.round(range.begin + markedPart() * length);
  const step = Math.ceil(length * (ctrlKey ? FINE_MARK_STEP : MARK_STEP));
  const wanted = from + (key === "ArrowLeft" ? -step : step);
  const to = Math.min(Math.max(wanted, extent.begin), extent.end);
  markMoment(to);
  if (to < range.begin || to > range.end) panView(range, Math.sign(to - from) * PAN_STEP);
  if (!shiftKey) return;
  const anchor =
    selection?.end === from ? selection.begin : selection?.begin === from ? selection.end : from;
  const [begin, end] = [Math.min(anchor, to), Math.max(anchor, to)];
  changeView({ selection: end > begin ? { begin, end } : null }, "select by key");
}

/** Where the mark crosses the cursor's line, as a pointer there would have it. */
function markedPoint() {
  const { left, top } = byId("states").getBoundingClientRect();
  const time = view.range.begin + markedPart() * (view.range.end - view.range.begin);
  const y = (cursorIndex() + 0.5) * LINE_HEIGHT - view.scroll;
  return { clientX: left + xOf(time), clientY: top + y };
}

/** @param {KeyboardEvent} event */
function onChartKey(event) {
  if (event.altKey || event.metaKey) return;
  if (event.key === "ArrowLeft" || event.key === "ArrowRight") stepMark(event);
  else if (event.key === "Enter") keepStates(markedPoint());
  else if (!moveCursor(event)) return hideTooltip();
  event.preventDefault();
  markMoment(Math.round(view.range.begin + markedPart() * (view.range.end - view.range.begin)));
  forgetPointer();
  const point = markedPoint();
  showTooltip(new MouseEvent("", point), event.shiftKey ? [] : statesAt(point, true));
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {KeyboardEvent} event */
function onTabKey(event) {
  const tabs = [...byId("tabs").querySelectorAll("button")].filter(({ hidden }) => !hidden);
  const at = tabs.findIndex((tab) => tab === event.target);
  const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[
    event.key
  ];
  if (next === undefined || event.altKey) return;
  event.preventDefault();
  tabs.at(next)?.focus();
  tabs.at(next)?.click();
}

/** @param {KeyboardEvent} event */
function onSearchKey(event) {
  if (event.key !== "Enter" && event.key !== "Escape") return;
  event.preventDefault();
  if (event.target === byId("search")) byId("labels").focus();
  else /** @type {HTMLElement} */ (event.target).blur();
}

export function watchKeys() {
  addEventListener("keydown", onPageKey);
  byId("states").onkeydown = onChartKey;
  byId("states").onblur = hideTooltip;
  byId("tabs").onkeydown = onTabKey;
  byId("search").onkeydown = byId("filter").onkeydown = onSearchKey;
}
