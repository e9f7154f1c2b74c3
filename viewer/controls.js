// The header, the toolbar and the tabs.
import { closeBeyond } from "./banners.js";
import { extent, sheets } from "./data.js";
import { byId } from "./dom.js";
import { showCount, showTime } from "./format.js";
import { drawLegend, drawnStates, showHelp, updateChildren } from "./legend.js";
import { LIFETIME } from "./lines.js";
import { asPixels, stateColours } from "./palette.js";
import { choosePanel, openPanel, watchPanels } from "./panels.js";
import { changeView, invalidate, resetView, view } from "./state.js";
import { markMoment } from "./timeline.js";
import { WEIGHT_WORDS } from "./words.js";

const darkPreference = matchMedia("(prefers-color-scheme: dark)");
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const sortMenu = /** @type {HTMLSelectElement} */ (byId("sort"));

function isDarkTheme() {
  return view.theme ? view.theme === "dark" : darkPreference.matches;
}

function listOrders() {
  const states = new Map(drawnStates(true).map(({ name, label }) => [name, label]));
  const hasProcesses = sheets.some(({ rows }) => rows[0]?.process);
  updateChildren(sortMenu, [
    new Option(hasProcesses ? "In order of appearance" : "By name", ""),
    new Option("Longest life, in any process", LIFETIME),
    ...[...states].map(([name, label]) => new Option(`Most time: ${label}`, name)),
  ]);
}

export function applyTheme() {
  document.documentElement.dataset.theme = isDarkTheme() ? "dark" : "light";
  for (const sheet of sheets) {
    sheet.colours = stateColours(sheet.facts.states, isDarkTheme());
    sheet.pixels = asPixels(sheet.colours);
  }
  drawLegend();
  listOrders();
}

export function showControls() {
  if (searchBox.value !== view.search) searchBox.value = view.search;
  if (sortMenu.value !== view.sort) sortMenu.value = view.sort;
  byId("side").hidden = !view.side;
  byId("fold-side").setAttribute("aria-expanded", `${view.side}`);
  for (const tab of byId("profile").querySelectorAll("[data-weight]")) {
    tab.setAttribute(
      "aria-selected",
      `${!openPanel() && tab.getAttribute("data-weight") === view.weight}`,
    );
  }
  for (const tab of byId("tabs").querySelectorAll("button"))
    tab.tabIndex = tab.getAttribute("aria-selected") === "true" ? 0 : -1;
  byId("show-alloc").hidden = !sheets.some(({ allocations }) => allocations.length);
  byId("show-live").hidden = !sheets.some(({ live }) => live.length);
  byId("with-native").hidden =
    view.weight !== "cpu" || !sheets.some(({ natives }) => natives.some((native) => native > 1));
  byId("with-native").setAttribute("aria-pressed", `${view.native}`);
}

export function showHeader() {
  const [{ facts }] = sheets;
  const title = sheets.length > 1 ? `${sheets.length} inputs` : facts.title || facts.path;
  const run = sheets.length > 1 ? undefined : facts.run;
  const whole = run?.hasBlindSpot ? "Lua may be unrecorded" : !run?.isCutOff && "complete";
  const lost = run?.lost ? `${showCount(run.lost)} events lost` : whole;
  const hosts = new Set(sheets.map(({ facts: { host } }) => host && `host ${host}`));
  const parts = [
    run?.lua,
    showTime(extent.end - extent.begin),
    run?.resumes && `${showCount(run.resumes)} coroutine resumes`,
    run && lost,
    ...hosts,
  ];
  document.title = `${title} · luaprof`;
  byId("title").textContent = byId("title").title = title;
  byId("facts").textContent = byId("facts").title = parts.filter(Boolean).join(" · ");
}

export const switchTheme = () => changeView({ theme: isDarkTheme() ? "light" : "dark" });
export const zoomToSelection = () => changeView({ range: view.selection ?? view.range });

export function showAll() {
  markMoment(-1);
  closeBeyond();
  resetView();
}

function foldTracks() {
  const isOpen = byId("fold-tracks").getAttribute("aria-expanded") === "true";
  changeView({ tracks: isOpen ? "folded" : "open" });
}

export function watchControls() {
  watchPanels();
  darkPreference.onchange = () => invalidate("theme");
  searchBox.oninput = () => changeView({ search: searchBox.value, scroll: 0 }, "search");
  sortMenu.onchange = () => changeView({ sort: sortMenu.value, scroll: 0 });
  byId("theme").onclick = switchTheme;
  byId("show-help").onclick = showHelp;
  byId("fold-side").onclick = () => changeView({ side: !view.side });
  byId("fold-tracks").onclick = foldTracks;
  byId("reset").onclick = showAll;
  byId("zoom-selection").onclick = zoomToSelection;
  byId("with-native").onclick = () => changeView({ native: !view.native });
  for (const tab of byId("profile").querySelectorAll("[data-weight]")) {
    const weight = tab.getAttribute("data-weight") ?? "cpu";
    tab.textContent = WEIGHT_WORDS[weight][0];
    tab.setAttribute("title", WEIGHT_WORDS[weight][1]);
    tab.addEventListener("click", () => {
      choosePanel("");
      changeView({ weight });
    });
  }
}
