// The program's log. Only the lines in sight exist.
import { sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { showCount, showMoment } from "./format.js";
import { goToLogLine } from "./jumps.js";
import { annotations } from "./annotations.js";
import { LINE_HEIGHT } from "./labels.js";
import { view } from "./state.js";

/** @typedef {import("./annotations.js").LogLine} LogLine */

const LONGEST_LOG_TEXT = 400; // a click shows all

/** @type {LogLine[]} */
let listedLog = [];
/** @type {LogLine | undefined} */
let chosenLogLine;

/**
 * @param {LogLine} line
 * @param {number} index
 */
function logButton(line, index) {
  const { begin, end } = view.selection ?? view.range;
  const button = make(
    line.time >= begin && line.time <= end ? "button.entry" : "button.entry.faint",
    make("span.faint", showMoment(line.time, 1e3)),
    make("span.faint", line.speaker),
    make("span", line.text.slice(0, LONGEST_LOG_TEXT)),
  );
  const isChosen = line.time === chosenLogLine?.time && line.text === chosenLogLine.text;
  button.style.top = `${index * LINE_HEIGHT}px`;
  button.tabIndex = -1;
  button.setAttribute("aria-pressed", `${isChosen}`);
  button.onclick = () => goToLogLine((chosenLogLine = line));
  return button;
}

/** @param {KeyboardEvent} event the arrows go from line to line, also to those out of sight */
export function onLogKey(event) {
  const [box, from] = [byId("log"), /** @type {HTMLElement} */ (event.target)];
  const page = Math.floor(box.clientHeight / LINE_HEIGHT);
  const all = listedLog.length;
  const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -all, End: all }[
    event.key
  ];
  if (!step || !all) return;
  event.preventDefault();
  const at =
    from === box ? Math.ceil(box.scrollTop / LINE_HEIGHT) - 1 : from.offsetTop / LINE_HEIGHT;
  const top = Math.min(Math.max(at + step, 0), all - 1) * LINE_HEIGHT;
  box.scrollTop = Math.min(Math.max(box.scrollTop, top + LINE_HEIGHT - box.clientHeight), top);
  drawLogLines();
  [...box.querySelectorAll("button")].find((button) => button.offsetTop === top)?.focus();
}

export function drawLogLines() {
  const { scrollTop, clientHeight } = byId("log");
  const first = Math.floor(scrollTop / LINE_HEIGHT);
  const lines = listedLog.slice(first, first + Math.ceil(clientHeight / LINE_HEIGHT) + 1);
  byId("log-list").replaceChildren(...lines.map((line, at) => logButton(line, first + at)));
}

/**
 * A list that was at its end stays there; any other keeps its first line in place.
 * @param {string} filter in lower case
 * @returns {string} what is shown, in words
 */
export function drawLog(filter) {
  const box = byId("log");
  const wasAtEnd = listedLog.length > 0 && box.scrollTop + box.clientHeight >= box.scrollHeight - 2;
  const top = listedLog[Math.floor(box.scrollTop / LINE_HEIGHT)];
  listedLog = annotations.log.filter(
    (line) => !filter || `${line.speaker} ${line.text}`.toLowerCase().includes(filter),
  );
  const place = listedLog.findIndex(({ time, text }) => time === top?.time && text === top.text);
  const scroll = place < 0 ? 0 : place * LINE_HEIGHT + (box.scrollTop % LINE_HEIGHT);
  byId("log-list").style.height = `${listedLog.length * LINE_HEIGHT}px`;
  box.scrollTop = wasAtEnd ? box.scrollHeight : scroll;
  drawLogLines();
  const dropped = sheets.reduce((sum, { facts }) => sum + (facts.logDropped ?? 0), 0);
  return [
    filter ? `${showCount(listedLog.length)} of ` : "",
    `${showCount(annotations.log.length)} line${annotations.log.length === 1 ? "" : "s"}`,
    dropped ? `. The ${showCount(dropped)} before them are left out.` : "",
  ].join("");
}
