// Starts the page, and redraws each part when what it shows has changed.
import { watchBanners } from "./banners.js";
import { applyTheme, showControls, showHeader, watchControls } from "./controls.js";
import { sheets } from "./data.js";
import { byId } from "./dom.js";
import { listFindings, showFinding } from "./findings.js";
import { drawFlame } from "./flame.js";
import { keepFocus, renewTooltip } from "./focus.js";
import { showCount } from "./format.js";
import { watchKeys } from "./keys.js";
import { arrangeLines, watchLabels } from "./labels.js";
import { watchPointer } from "./pointer.js";
import { buildProfile, chosenRows, showWeight } from "./profile.js";
import { drawScales } from "./scales.js";
import { followUrl, invalidate, onViewChange, view } from "./state.js";
import { drawTable } from "./table.js";
import { describeRange, drawSelection, drawTimeline } from "./timeline.js";

const PROFILE_DELAY = 80; // milliseconds; while the view moves, only the timeline is redrawn

let profileTimer = 0;
let drawnSize = "";

const timelineSize = () => `${byId("timeline").clientWidth} ${byId("timeline").clientHeight}`;

function drawProfile() {
  const root = buildProfile();
  const rows = chosenRows()?.size;
  const where = view.selection ? "in the selection" : "in view";
  const whose = rows === undefined ? "all rows" : rows === 1 ? "1 row" : `${showCount(rows)} rows`;
  const scope = view.weight === "live" ? "at the end, all rows" : `${where}, ${whose}`;
  byId("scope").textContent = `${root.total ? showWeight(root.total) : "None"} ${scope}`;
  byId("flame").hidden = view.table;
  byId("functions").hidden = !view.table;
  (view.table ? drawTable : drawFlame)(root);
  renewTooltip();
}

/** @param {Set<string>} changed */
function redraw(changed) {
  /** @param {...string} names */
  const any = (...names) => names.some((name) => changed.has(name));
  const began = performance.now();
  if (any("theme")) applyTheme();
  showControls();
  describeRange();
  if (timelineSize() !== drawnSize || any("tracks")) changed.add("size");
  drawnSize = timelineSize();
  if (any("finding")) showFinding();
  if (any("search", "sort", "flipped")) arrangeLines();
  if (any("range", "size", "theme")) drawScales();
  if (any("range", "size", "theme", "search", "sort", "flipped", "scroll", "rows")) drawTimeline();
  drawSelection();
  renewTooltip();
  performance.clearMeasures("redraw");
  performance.measure("redraw", { start: began });
  if (!any("range", "size", "theme", "search", "rows", "selection", "weight", "table", "native"))
    return;
  clearTimeout(profileTimer);
  profileTimer = setTimeout(drawProfile, any("weight", "table", "native") ? 0 : PROFILE_DELAY);
}

byId("profile").hidden = !sheets.some(({ facts }) => facts.run);
showHeader();
listFindings();
watchControls();
watchBanners();
watchLabels();
watchPointer();
watchKeys();
keepFocus();
onViewChange(redraw);
addEventListener("resize", () => invalidate("size"));
new ResizeObserver(() => timelineSize() !== drawnSize && invalidate("size")).observe(
  byId("timeline"),
);
followUrl();
