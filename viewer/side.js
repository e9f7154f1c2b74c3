// The side panel: its width, and when each of its parts is drawn.
import { onData } from "./data.js";
import { byId, takeKey } from "./dom.js";
import { showFinding } from "./findings.js";
import {
  drawComparisonOffer,
  drawFrameParts,
  drawFrameSummary,
  drawOverview,
  drawRowTimes,
} from "./overview.js";
import { adjustView, invalidate, onViewChange, view } from "./state.js";

const SIDE_DELAY = 80; // milliseconds; while the view moves, only the timeline is redrawn
const NARROWEST_SIDE = 220; // pixels
const SIDE_STEP = 40;

const sidePanel = byId("side");
const sideEdge = byId("side-edge");

/** @type {[() => void, string[]][]} each part, and the changes that it follows */
const SIDE_PARTS = [
  [drawOverview, ["data"]],
  [drawComparisonOffer, ["data", "compare"]],
  [drawFrameParts, ["data", "selection"]],
  [drawRowTimes, ["data", "rows", "range", "selection", "theme", "orders"]],
];

const sideChanges = new Set();
let sideTimer = 0;

/** @type {Element | null} what had the focus before a function's source took its place */
let sourceOpener = null;

function drawSide() {
  for (const [draw, keys] of SIDE_PARTS) if (keys.some((key) => sideChanges.has(key))) draw();
  // A finding selects rows too, and is then the one to be seen.
  const isByHand =
    sideChanges.has("rows") && !sideChanges.has("finding") && !sideChanges.has("kept");
  if (isByHand && !sidePanel.contains(document.activeElement))
    byId("row-times").scrollIntoView({ block: "nearest" });
  sideChanges.clear();
}

/** A function's source takes the whole panel. If that hides the focus, the focus goes with it. */
function showSourceOrRest() {
  const panel = byId("function");
  if (panel.hidden === !view.source) return;
  const hadFocus = sidePanel.contains(document.activeElement);
  if (view.source) sourceOpener = document.activeElement;
  panel.hidden = !view.source;
  document.body.classList.toggle("with-source", !panel.hidden);
  if (hadFocus) (view.source ? panel : /** @type {HTMLElement} */ (sourceOpener))?.focus();
}

/** @param {Set<string>} changed */
function followSide(changed) {
  showSourceOrRest();
  document.body.style.setProperty("--side", view.sideWidth > 0 ? `${view.sideWidth}px` : "");
  if (changed.has("size"))
    sideEdge.ariaValueNow = `${Math.round((100 * sidePanel.offsetWidth) / innerWidth)}`;
  if (["orders", "kept", "theme"].some((key) => changed.has(key)) && !changed.has("finding"))
    showFinding();
  if (changed.has("kept") && view.kept.length) byId("details").scrollIntoView({ block: "nearest" });
  for (const key of changed) sideChanges.add(key);
  clearTimeout(sideTimer);
  sideTimer = setTimeout(drawSide, changed.has("data") ? 0 : SIDE_DELAY);
}

/** @param {number} width */
const widenSide = (width) => adjustView({ sideWidth: Math.round(Math.max(width, NARROWEST_SIDE)) });

export function watchSide() {
  sideEdge.onpointerdown = (event) => sideEdge.setPointerCapture(event.pointerId);
  sideEdge.onpointermove = (event) => {
    if (sideEdge.hasPointerCapture(event.pointerId)) widenSide(event.clientX);
  };
  sideEdge.ondblclick = () => adjustView({ sideWidth: 0 });
  sideEdge.onkeydown = (event) =>
    takeKey(event, {
      ArrowLeft: () => widenSide(sidePanel.offsetWidth - SIDE_STEP),
      ArrowRight: () => widenSide(sidePanel.offsetWidth + SIDE_STEP),
    });
  onData(() => {
    drawFrameSummary();
    invalidate("data");
  });
  onViewChange(followSide);
}
