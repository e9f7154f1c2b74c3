// What --live adds to the page: it follows the recording, pauses, and has a console.
// docs/live.md lists the requests.
import { showHeader } from "./controls.js";
import { extent, loadSheets } from "./data.js";
import { byId, make } from "./dom.js";
import { listFindings } from "./findings.js";
import { showTime } from "./format.js";
import { annotations } from "./annotations.js";
import { choosePanel } from "./panels.js";
import { changeView, invalidate, onViewChange, view, within } from "./state.js";

/** @typedef {{time_ns: number, sent: number, taken: number, ending: string}} LiveState */

const POLL_DELAY = 120; // milliseconds; the recording grows about every 250
const TAKING_TIME = 1500; // milliseconds, after which a console line is said to be left waiting
const KEPT_CONSOLE_LINES = 100;

const consoleBox = /** @type {HTMLInputElement} */ (byId("console"));

const live = {
  isPaused: false,
  isHeld: false, // a button is down, and new data would replace what is being clicked
  trouble: "", // why the last request failed
  ending: "",
  shownTime: 0,
  lastSheet: /** @type {Document | null} */ (null), // of an ended recording, until it is shown
  zoom: Infinity, // the length of time that follows the present
  placed: { ...extent }, // the range as it was left by following
};

/** @type {{number: number, sentAt: number, note: HTMLElement}[]} */
let waitingLines = [];
/** @type {string[]} */
const typedLines = [];
let recalledLine = 0;

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
async function askServer(path, options) {
  // Under no-referrer some browsers would not name the Origin of a POST.
  const response = await fetch(path + location.search, {
    referrerPolicy: "same-origin",
    ...options,
  }).catch(() => Promise.reject(new Error("luaprof does not answer.")));
  const text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  return text;
}

/** @param {string} html */
const parseReply = (html) => new DOMParser().parseFromString(html, "text/html");

/** @param {number} milliseconds */
const sleepFor = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

function showLiveStatus() {
  const running = live.isPaused ? "Paused; the recording goes on" : "● Live";
  const text = live.ending || live.trouble || running;
  const status = byId("live-status");
  if (status.textContent !== text) status.textContent = text;
  status.className = live.ending || live.trouble ? "ended" : live.isPaused ? "paused" : "";
  byId("live-pause").textContent = live.ending
    ? "Show the end"
    : live.isPaused
      ? "Resume"
      : "Pause";
  byId("live-pause").hidden = Boolean(live.ending) && !live.lastSheet;
  consoleBox.disabled = Boolean(live.ending);
  if (live.ending) consoleBox.placeholder = "The recording has ended.";
}

function pauseLive() {
  live.isPaused = true;
  showLiveStatus();
}

function followPresent() {
  const begin = Math.max(extent.end - live.zoom, extent.begin);
  view.range = within({ begin, end: extent.end });
  live.placed = { ...view.range };
  invalidate("range");
}

/** Whoever zooms, drags or selects wants to look at something, which must not run away. */
function noticeInspection() {
  const { begin, end } = view.range;
  const isWhole = end - begin >= extent.end - extent.begin;
  const hasMoved = begin !== live.placed.begin || end !== live.placed.end;
  // A jump to a finding or a frame selects it, and its zoom suits nothing else.
  if (hasMoved) live.zoom = isWhole || view.selection ? Infinity : end - begin;
  live.placed = { begin, end };
  if ((hasMoved && !isWhole) || view.selection) pauseLive();
}

/** Says that the findings cover only the last seconds, since older stalls are no longer listed. */
function nameWindow() {
  if (!extent.begin) return;
  const length = showTime(extent.end - extent.begin);
  byId("findings").querySelector("h2")?.append(` in the last ${length}`);
  byId("facts").textContent = `${byId("facts").textContent}`.replace(
    `· ${length}`,
    `· the last ${length} of ${showTime(extent.end)}`,
  );
}

/** @param {Document} reply */
function showSheet(reply) {
  loadSheets(reply);
  followPresent();
  showHeader();
  listFindings();
  nameWindow();
  invalidate("theme", "search", "finding");
}

function resumeLive() {
  noticeInspection();
  live.isPaused = false;
  changeView({ selection: null });
  if (live.lastSheet) showSheet(live.lastSheet);
  else followPresent();
  live.lastSheet = null;
  showLiveStatus();
}

function togglePause() {
  if (live.isPaused) resumeLive();
  else if (!live.ending) pauseLive();
}

/** @param {LiveState} state */
function showTaken({ taken, ending }) {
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
  if (annotations.log.length) choosePanel("log"); // where a program answers
  invalidate("size");
  try {
    const { sent } = JSON.parse(await askServer("console", { method: "POST", body: text }));
    waitingLines.push({ number: sent, sentAt: performance.now(), note });
  } catch (error) {
    note.className = "warning";
    note.textContent = `refused: ${/** @type {Error} */ (error).message}`;
  }
}

let lastSending = Promise.resolve(); // lines arrive in the order in which they were typed

/** @param {KeyboardEvent} event */
function onConsoleKey(event) {
  const text = consoleBox.value;
  if (event.isComposing) return;
  if (event.key === "Enter" && text) {
    recalledLine = typedLines.push(text);
    consoleBox.value = "";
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

function wantsSheets() {
  noticeInspection();
  return !live.isPaused && !live.isHeld && !live.ending && !document.hidden;
}

async function pollOnce() {
  /** @type {LiveState} */
  const state = JSON.parse(await askServer("state"));
  if (!live.ending) showTaken(state);
  if (state.time_ns === live.shownTime || !wantsSheets()) return;
  const reply = parseReply(await askServer("sheet"));
  if (!wantsSheets()) return;
  live.shownTime = state.time_ns;
  showSheet(reply);
}

/** One request at a time, so a slow browser only sees fewer sheets. */
async function followRecording() {
  for (let failures = 0; !live.ending; await sleepFor(POLL_DELAY * Math.min(failures + 1, 20))) {
    try {
      await pollOnce();
      failures = 0;
      live.trouble = "";
    } catch (error) {
      // The port closes a moment before the end is told.
      if (++failures > 2) live.trouble = /** @type {Error} */ (error).message;
    }
    showLiveStatus();
  }
}

/** A tunnel may break and come back, so it asks until it has an answer. */
async function awaitEnd() {
  let html = "";
  while (!(html = await askServer("end").catch(() => ""))) await sleepFor(10 * POLL_DELAY);
  const reply = parseReply(html);
  const state = JSON.parse(reply.querySelector("script.state")?.textContent ?? "");
  noticeInspection();
  live.ending = state.ending;
  live.lastSheet = reply;
  showTaken(state);
  if (live.isPaused) showLiveStatus();
  else resumeLive();
}

function watchLiveControls() {
  byId("theme").before(byId("live-controls"));
  byId("help")
    .querySelector("dl")
    ?.append(make("dt", "P"), make("dd", "Pause or resume; zooming and selecting pause too"));
  byId("live-pause").onclick = togglePause;
  for (const id of ["states", "flame", "details", "log-list"])
    byId(id).addEventListener("pointerdown", pauseLive);
  consoleBox.onkeydown = onConsoleKey;
  addEventListener("pointerdown", () => (live.isHeld = true));
  for (const name of ["pointerup", "pointercancel", "pointerover", "change"])
    addEventListener(name, (event) => (live.isHeld = "buttons" in event && Boolean(event.buttons)));
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, select");
    if (event.key.toLowerCase() === "p" && !isTyping && !event.ctrlKey && !event.metaKey)
      togglePause();
  });
  onViewChange((changed) => {
    noticeInspection();
    if (changed.has("panel") && !live.isPaused) byId("log").scrollTop = byId("log").scrollHeight;
  });
}

nameWindow();
watchLiveControls();
changeView({ range: extent, selection: null }); // a range in the URL is out of date
showLiveStatus();
awaitEnd();
followRecording();
