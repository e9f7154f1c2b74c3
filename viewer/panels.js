// The tabs for zones, requests, counters and the log. Each shows only if the recording has such a
// thing.
import { annotations, valuesIn } from "./annotations.js";
import { sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { showNumber, showTime } from "./format.js";
import { drawGrid, figureColumn } from "./grid.js";
import { allLanes } from "./lanes.js";
import { drawLog, drawLogLines, onLogKey } from "./log.js";
import { drawRequests, hasRequests } from "./requests.js";
import { changeView, onViewChange, view } from "./state.js";
import { flipGauge, trackedGauges } from "./tracks.js";
import { drawZoneTree } from "./zone_tree.js";

/** @typedef {{gauge: import("./annotations.js").Gauge, found: ReturnType<typeof valuesIn>}} Reading */

const PANEL_DELAY = 80; // milliseconds; while the view moves, only the timeline is redrawn

/** After a change of these a panel is drawn at once. */
const PANEL_KEYS = ["panel", "filter", "orders", "folds", "request", "gauges"];

const filterBox = /** @type {HTMLInputElement} */ (byId("filter"));

/** @param {Reading} reading */
function counterName({ gauge }) {
  const box = /** @type {HTMLInputElement} */ (make("input"));
  box.type = "checkbox";
  box.checked = trackedGauges().includes(gauge);
  box.onchange = () => flipGauge(gauge);
  return [make("td", make("label", box, gauge.name))];
}

/** @type {(title: string, key: "last" | "low" | "high") => import("./grid.js").Column<Reading>} */
const counterColumn = (title, key) =>
  figureColumn(
    title,
    ({ found }) => found?.[key] ?? -Infinity,
    (value, { found }) => (found ? showNumber(value) : "–"),
  );

/** @param {string} filter in lower case */
function drawCounters(filter) {
  drawGrid(byId("counters"), {
    name: "counters",
    columns: [
      { title: "Counter", value: ({ gauge }) => gauge.name, cells: counterName },
      counterColumn("Last", "last"),
      counterColumn("Lowest", "low"),
      counterColumn("Highest", "high"),
    ],
    order: "",
    items: annotations.gauges
      .filter(({ name }) => name.toLowerCase().includes(filter))
      .map((gauge) => ({ gauge, found: valuesIn(gauge, view.selection ?? view.range) })),
    keyOf: ({ gauge }) => gauge.name,
    choose: ({ gauge }) => flipGauge(gauge),
  });
  const grain = Math.max(...sheets.map(({ facts }) => facts.gaugeGrain ?? 0));
  return [
    `Values ${view.selection ? "in the selection" : "in view"}; tick a counter for its track.`,
    grain ? ` Those within ${showTime(grain)} are joined, with exact extremes.` : "",
  ].join("");
}

const PANELS = [
  { name: "zones", draw: drawZoneTree, exists: () => allLanes.some((lane) => lane.depth) },
  { name: "requests", draw: drawRequests, exists: hasRequests },
  { name: "counters", draw: drawCounters, exists: () => annotations.gauges.length > 0 },
  { name: "log", draw: drawLog, exists: () => annotations.log.length > 0 },
];

let panelTimer = 0;
let isPressing = false;
let hadZones = false; // the live page keeps its tab when a window has none

/** The panel that takes the profile's place, if any. Until the user chooses, it is that of zones. */
export function openPanel() {
  const [zones] = PANELS;
  const wantsProfile = view.weight !== "cpu" || view.table || view.tree || view.compare;
  hadZones ||= zones.exists();
  if (!view.panel && !wantsProfile && hadZones) return zones;
  return PANELS.find(({ name }) => name === view.panel);
}

/** @param {string} name or "" for the profile */
export function choosePanel(name) {
  const panel = name || "profile";
  if (panel !== view.panel) changeView({ panel, filter: "" });
}

/** Waits while the mouse is down, since a button that is replaced then loses its click. */
function drawPanel() {
  const panel = openPanel();
  clearTimeout(panelTimer);
  panelTimer = isPressing ? setTimeout(drawPanel, PANEL_DELAY) : 0;
  if (!panel || isPressing) return;
  const scope = panel.draw(view.filter.trim().toLowerCase());
  byId("panel-scope").textContent = byId("panel-scope").title = scope;
}

/** @param {Set<string>} changed */
function showPanels(changed) {
  const open = openPanel();
  byId("profile").dataset.panel = open?.name ?? "";
  for (const panel of PANELS) {
    byId(panel.name).hidden = panel !== open;
    byId(`show-${panel.name}`).hidden = panel !== open && !panel.exists();
    byId(`show-${panel.name}`).setAttribute("aria-selected", `${panel === open}`);
  }
  if (filterBox.value !== view.filter) filterBox.value = view.filter;
  filterBox.placeholder = `Search the ${open?.name}`;
  if (PANEL_KEYS.some((key) => changed.has(key))) drawPanel();
  else if (changed.size > +changed.has("scroll")) panelTimer ||= setTimeout(drawPanel, PANEL_DELAY);
}

export function watchPanels() {
  for (const { name } of PANELS) byId(`show-${name}`).onclick = () => choosePanel(name);
  filterBox.oninput = () => changeView({ filter: filterBox.value }, "filter");
  byId("log").onscroll = drawLogLines;
  byId("log").onkeydown = onLogKey;
  byId("profile").addEventListener("pointerdown", () => (isPressing = true));
  for (const type of ["pointerup", "pointercancel", "blur"])
    addEventListener(type, () => (isPressing = false));
  onViewChange(showPanels);
}
