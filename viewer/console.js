// The live page's console: it sends lines to the program, and says what became of each.
import { byId, make } from "./dom.js";

/** @typedef {{time_ns: number, sent: number, taken: number, logged: number, ending: string}} LiveState */

const TAKING_TIME = 1500; // milliseconds, after which a console line is said to be left waiting
const KEPT_CONSOLE_LINES = 100;

const consoleBox = /** @type {HTMLInputElement} */ (byId("console"));

/** @type {{number: number, sentAt: number, note: HTMLElement}[]} */
let waitingLines = [];
/** @type {string[]} */
const typedLines = [];
let recalledLine = 0;
let lastSending = Promise.resolve(); // lines arrive in the order in which they were typed

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function askServer(path, options) {
  // Under no-referrer some browsers would not name the Origin of a POST.
  const response = await fetch(path + location.search, {
    referrerPolicy: "same-origin",
    ...options,
  }).catch(() => Promise.reject(new Error("luaprof does not answer.")));
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  return text;
}

/** @param {LiveState} state */
export function showTaken({ taken, ending }) {
  for (const { number, sentAt, note } of waitingLines) {
    const isLate = number > taken && (Boolean(ending) || performance.now() > sentAt + TAKING_TIME);
    const late = ending
      ? "never taken"
      : "not taken yet: the program must call luaprof.input(), or set Remotery's input handler";
    const text = number <= taken ? "taken" : isLate ? late : "sent";
    if (note.textContent !== text) note.textContent = text;
    note.className = isLate ? "warning" : "faint";
  }
  waitingLines = waitingLines.filter(({ number }) => number > taken);
}

/** @param {string} text */
async function sendLine(text) {
  const note = make("span.faint", "sending");
  const list = byId("console-lines");
  list.append(make("li", make("code", text), note));
  if (list.children.length > KEPT_CONSOLE_LINES) list.firstElementChild?.remove();
  list.scrollTop = list.scrollHeight;
  try {
    const { sent } = JSON.parse(await askServer("console", { method: "POST", body: text }));
    waitingLines.push({ number: sent, sentAt: performance.now(), note });
  } catch (error) {
    note.className = "warning";
    note.textContent = `refused: ${/** @type {Error} */ (error).message}`;
  }
}

/**
 * @param {KeyboardEvent} event
 * @param {() => void} onSend
 */
function onConsoleKey(event, onSend) {
  const text = consoleBox.value;
  if (event.isComposing) return;
  if (event.key === "Enter" && text) {
    recalledLine = typedLines.push(text);
    consoleBox.value = "";
    onSend();
    lastSending = lastSending.then(() => sendLine(text));
  } else if (event.key === "ArrowUp" || event.key === "ArrowDown") {
    const wanted = recalledLine + (event.key === "ArrowUp" ? -1 : 1);
    recalledLine = Math.min(Math.max(wanted, 0), typedLines.length);
    consoleBox.value = typedLines[recalledLine] ?? "";
    event.preventDefault();
  } else if (event.key === "Escape") {
    consoleBox.blur();
  }
}

/** @param {() => void} onSend is called for each line */
export function watchConsole(onSend) {
  consoleBox.onkeydown = (event) => onConsoleKey(event, onSend);
}
