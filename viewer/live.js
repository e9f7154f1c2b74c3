// What --live adds to the page: it follows the recording, and pauses.
// docs/reference/live.md lists the requests.
import { annotations, readLogs } from "./annotations.js";
import { closeBeyond } from "./banners.js";
import { askServer, showTaken, watchConsole } from "./console.js";
import { showHeader } from "./controls.js";
import { extent, loadSheets, sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { listFindings } from "./findings.js";
import { quoteForShell, showTime } from "./format.js";
import { isForThePage } from "./keys.js";
import { choosePanel } from "./panels.js";
import { adjustView, invalidate, onViewChange, view, within } from "./state.js";

/** @typedef {import("./console.js").LiveState} LiveState */

const POLL_DELAY = 120; // milliseconds; the recording grows about every 250

const live = {
  isPaused: false,
  isHeld: false, // a button is down, and new data would replace what is being clicked
  trouble: "", // why the last request failed
  ending: "",
  shownTime: 0,
  lastSheet: /** @type {Document | null} */ (null), // of an ended recording, until it is shown
  zoom: Infinity, // the length of time that follows the present
  awaitsReply: false, // a console line was sent, and nothing has been logged since
  followsLog: false, // even while it is paused, since a console line was sent
  placed: { ...extent }, // the range as it was left by following
};

/** @param {string} html */
const parseReply = (html) => new DOMParser().parseFromString(html, "text/html");

/** @param {number} milliseconds */
const sleepFor = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** @returns {[string, string]} its text and class */
function liveStatus() {
  const { stalledFor, framelessFor } = sheets[0].facts;
  if (live.ending || live.trouble) return [live.ending || live.trouble, "ended"];
  if (live.isPaused) return ["Paused; the recording goes on", "paused"];
  if (stalledFor) return [`Frozen for ${showTime(stalledFor)}`, "frozen"];
  if (framelessFor) return [`Frozen: no frame for ${showTime(framelessFor)}`, "frozen"];
  return ["● Live", ""];
}

function showLiveStatus() {
  const [text, className] = liveStatus();
  const [status, button] = [byId("live-status"), byId("live-pause")];
  const action = live.ending ? "Show the end" : live.isPaused ? "Resume" : "Pause";
  if (status.textContent !== text) status.textContent = status.title = text;
  if (button.textContent !== action) button.textContent = action;
  status.className = className;
  button.hidden = Boolean(live.ending) && !live.lastSheet;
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

/** The timeline has the last seconds. The findings and the frames have the whole run. */
function nameWindow() {
  const { offset, begin, end, judgedUntil = end } = sheets[0].facts;
  const span = offset ? `the last ${showTime(end)}` : "the whole run";
  const judged = judgedUntil < end ? `the first ${showTime(judgedUntil)}; reading on` : span;
  if (offset || begin || judgedUntil < end)
    for (const id of ["findings", "frames"]) byId(id).querySelector("h2")?.append(` in ${judged}`);
  if (!extent.begin) return;
  const length = showTime(extent.end - extent.begin);
  byId("facts").textContent = byId("facts").title = byId("facts").title.replace(
    `· ${length}`,
    `· the last ${length} of ${showTime(extent.end)}`,
  );
}

/** The number of lines that the program had logged when the page's log was read. */
const shownLogCount = () => annotations.log.length + (sheets[0].facts.logDropped ?? 0);

/** A program answers in its log. */
function showReply() {
  choosePanel("log");
  requestAnimationFrame(() => (byId("log").scrollTop = byId("log").scrollHeight));
}

function expectReply() {
  live.awaitsReply = live.followsLog = true;
  if (annotations.log.length) showReply();
}

/** @param {() => void} load replaces the log, and perhaps more */
function noticeReply(load) {
  const before = shownLogCount();
  load();
  if (!live.awaitsReply || shownLogCount() === before) return;
  live.awaitsReply = false;
  showReply();
}

/** @param {import("./data.js").Facts} newer only its log is taken */
function showLog({ offset, log = [], logDropped }) {
  const { facts } = sheets[0];
  noticeReply(() => {
    facts.log = log.map(([time, entity, text]) => [time + offset - facts.offset, entity, text]);
    facts.logDropped = logDropped;
    readLogs();
  });
  invalidate("panel");
}

/** @param {Document} reply */
function showSheet(reply) {
  noticeReply(() => loadSheets(reply));
  followPresent();
  showHeader();
  listFindings();
  nameWindow();
  invalidate("theme", "search", "finding");
}

function resumeLive() {
  noticeInspection();
  live.isPaused = live.followsLog = false;
  closeBeyond();
  adjustView({ selection: null });
  if (live.lastSheet) showSheet(live.lastSheet);
  else followPresent();
  live.lastSheet = null;
  showLiveStatus();
}

function togglePause() {
  if (live.isPaused) resumeLive();
  else if (!live.ending) pauseLive();
}

function wantsSheets() {
  noticeInspection();
  return !live.isPaused && !live.isHeld && !live.ending && !document.hidden;
}

async function pollOnce() {
  /** @type {LiveState} */
  const state = JSON.parse(await askServer("state"));
  if (!live.ending) showTaken(state);
  if (live.isPaused && live.followsLog && state.logged !== shownLogCount())
    showLog(JSON.parse(await askServer("log")));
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

/** @param {string} path of the recording */
function offerRecording(path) {
  byId("console-form").hidden = true;
  byId("live-end").replaceChildren(
    "To see all of the recording: ",
    make("code", `luaprof view ${quoteForShell(path)}`),
  );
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
  const facts = JSON.parse(reply.querySelector("script.facts")?.textContent ?? "");
  showTaken(state);
  offerRecording(facts.path);
  if (live.isPaused && live.followsLog) showLog(facts);
  if (live.isPaused) showLiveStatus();
  else resumeLive();
}

function watchLiveControls() {
  byId("fold-side").before(byId("live-controls"));
  byId("page-keys").append(
    make("dt", "P"),
    make("dd", "Pause or resume; zooming and selecting pause too"),
  );
  byId("live-pause").onclick = togglePause;
  for (const id of ["states", "flame", "details", "log-list"])
    byId(id).addEventListener("pointerdown", pauseLive);
  // These are for the keyboard too.
  byId("side").addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("button")) pauseLive();
  });
  byId("log-list").addEventListener("click", pauseLive);
  for (const id of ["states", "flame"])
    byId(id).addEventListener("keydown", ({ key }) => /^(Arrow|Enter)/.test(key) && pauseLive());
  watchConsole(expectReply);
  addEventListener("pointerdown", () => (live.isHeld = true));
  for (const name of ["pointerup", "pointercancel", "pointerover", "change"])
    addEventListener(name, (event) => (live.isHeld = "buttons" in event && Boolean(event.buttons)));
  addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() === "p" && isForThePage(event)) togglePause();
  });
  onViewChange((changed) => {
    noticeInspection();
    if ((changed.has("panel") || changed.has("size")) && !live.isPaused)
      byId("log").scrollTop = byId("log").scrollHeight;
  });
}

nameWindow();
watchLiveControls();
adjustView({ range: extent, selection: null }); // a range in the URL is out of date
showLiveStatus();
awaitEnd();
followRecording();
