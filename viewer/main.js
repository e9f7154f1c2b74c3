// Starts the page, and redraws each part when what it shows has changed.
import { watchBanners } from "./banners.js";
import { applyTheme, showControls, showHeader, watchControls } from "./controls.js";
import { sheets } from "./data.js";
import { byId } from "./dom.js";
import { listFindings, showFinding } from "./findings.js";
import { keepFocus, renewTooltip } from "./focus.js";
import { watchKeys } from "./keys.js";
import { arrangeLines, watchLabels } from "./labels.js";
import { watchPointer } from "./pointer.js";
import { watchProfile } from "./profile_panel.js";
import { drawScales } from "./scales.js";
import { watchSide } from "./side.js";
import { followUrl, invalidate, onViewChange, view } from "./state.js";
import { describeRange, drawSelection, drawTimeline } from "./timeline.js";

let drawnSize = "";

const timelineSize = () => `${byId("timeline").clientWidth} ${byId("timeline").clientHeight}`;

/** @param {Set<string>} changed */
function redraw(changed) {
  /** @param {...string} names */
  const any = (...names) => names.some((name) => changed.has(name));
  const began = performance.now();
  if (any("theme")) applyTheme();
  showControls();
  describeRange();
  if (timelineSize() !== drawnSize || any("tracks", "gauges")) changed.add("size");
  drawnSize = timelineSize();
  if (any("finding")) showFinding();
  if (view.sort && any("range", "selection")) changed.add("sort");
  if (any("search", "sort", "flipped")) arrangeLines();
  if (any("range", "size", "theme")) drawScales();
  if (any("range", "size", "theme", "search", "sort", "flipped", "scroll", "rows")) drawTimeline();
  drawSelection();
  renewTooltip();
  performance.clearMeasures("redraw");
  performance.measure("redraw", { start: began });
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
watchSide();
watchProfile();
addEventListener("resize", () => invalidate("size"));
new ResizeObserver(() => timelineSize() !== drawnSize && invalidate("size")).observe(
  byId("timeline"),
);
followUrl();
