// The tabs for zones, requests, counters and the log, and the summary of frames. Each shows only if
// the recording has such a thing.
import { onData, sheets } from "./data.js";
import { byId, make, makeTable } from "./dom.js";
import { showCount, showMoment, showNumber, showTime } from "./format.js";
import { goToRange } from "./jumps.js";
import { allLanes } from "./lanes.js";
import { drawLog, drawLogLines, onLogKey } from "./log.js";
import { annotations, lengthOf, nameIn, valuesIn } from "./annotations.js";
import { drawRequests, hasRequests } from "./requests.js";
import { invalidate, onViewChange, view } from "./state.js";
import { chooseGauge, trackedGauges } from "./tracks.js";
import { drawZoneTree } from "./zone_tree.js";

const MOST_COUNTERS = 300;
const PANEL_DELAY = 80; // milliseconds; while the view moves, only the timeline is redrawn

const filterBox = /** @type {HTMLInputElement} */ (byId("filter"));

/** @param {string} filter in lower case */
function drawCounters(filter) {
  const tracked = new Set(trackedGauges());
  const gauges = annotations.gauges.filter(({ name }) => name.toLowerCase().includes(filter));
  const rows = gauges.slice(0, MOST_COUNTERS).map((gauge) => {
    const box = /** @type {HTMLInputElement} */ (make("input"));
    box.type = "checkbox";
    box.checked = tracked.has(gauge);
    box.onchange = () => chooseGauge(gauge.name, box.checked);
    const found = valuesIn(gauge, view.selection ?? view.range);
    const cells = [found?.last, found?.low, found?.high].map((value) =>
      make("td", value === undefined ? "–" : showNumber(value)),
    );
    return make("tr", make("td", make("label", box, gauge.name)), ...cells);
  });
  byId("counters").replaceChildren(
    makeTable(["Counter", "Last", "Lowest", "Highest"], rows, gauges.length),
  );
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
].map((panel) => ({ ...panel, filter: "" }));

/** @type {string | undefined} the user's choice; "" is the profile */
let panelChoice = /[#&](weight|table|finding)=/.test(location.hash) ? "" : undefined;
let panelTimer = 0;
let isPressing = false;

/** The panel that takes the profile's place, if any. */
export function openPanel() {
  const [zones] = PANELS;
  if (panelChoice === undefined && zones.exists()) panelChoice = zones.name;
  return PANELS.find(({ name }) => name === panelChoice);
}

/** @param {string} name or "" for the profile */
export function choosePanel(name) {
  panelChoice = name;
  invalidate("panel");
}

export function clearFilters() {
  for (const panel of PANELS) panel.filter = "";
}

/** Waits while the mouse is down, since a button that is replaced then loses its click. */
function drawPanel() {
  const panel = openPanel();
  panelTimer = isPressing ? setTimeout(drawPanel, PANEL_DELAY) : 0;
  if (!panel || isPressing) return;
  const scope = panel.draw(panel.filter.trim().toLowerCase());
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
  if (open && filterBox.value !== open.filter) filterBox.value = open.filter;
  filterBox.placeholder = `Search the ${open?.name}`;
  if (changed.has("panel")) drawPanel();
  else if (changed.size > +changed.has("scroll")) panelTimer ||= setTimeout(drawPanel, PANEL_DELAY);
}

/** @param {import("./annotations.js").Frames} frames */
function frameSummary({ sheet, worst }) {
  const { count = 0, total = 0, run = 1, percentiles = [] } = sheet.facts.frames ?? {};
  const figures = ["median", "90%", "99%"].map((name, at) =>
    make("span", make("span.faint", name), make("b", showTime(percentiles[at]))),
  );
  const length = lengthOf(worst);
  const button = make(
    "button.worst",
    "Worst frame: ",
    make("b", showTime(length)),
    make("span.faint", ` at ${showMoment(Math.max(worst.begin, 0), length / 10)}`),
  );
  // On the press, since new data may replace the button before its release.
  button.onpointerdown = button.onclick = () => goToRange(worst);
  const rate = showNumber((count * 1e9) / (total || 1), 3);
  return [
    make("h2", nameIn(sheet, "Frames")),
    make("p", `${showCount(count)} frame${count === 1 ? "" : "s"}, ${rate} a second`),
    make("p.percentiles", ...figures),
    button,
    ...(run > 1 ? [make("p.faint", `The chart has the worst of each ${showCount(run)}.`)] : []),
  ];
}

export function watchPanels() {
  for (const { name } of PANELS) byId(`show-${name}`).onclick = () => choosePanel(name);
  filterBox.oninput = () => {
    const panel = openPanel();
    if (panel) panel.filter = filterBox.value;
    invalidate("panel");
  };
  byId("log").onscroll = drawLogLines;
  byId("log").onkeydown = onLogKey;
  byId("profile").addEventListener("pointerdown", () => (isPressing = true));
  for (const type of ["pointerup", "pointercancel", "blur"])
    addEventListener(type, () => (isPressing = false));
  onViewChange(showPanels);
  onData(() => {
    byId("frames").hidden = !annotations.frames.length;
    byId("frames").replaceChildren(...annotations.frames.flatMap(frameSummary));
  });
}
