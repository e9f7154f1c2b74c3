// The header, the toolbar, the legend and the keyboard.
import { extent, sheets } from "./data.js";
import { byId, make, swatch, themeColour } from "./dom.js";
import { showCount, showTime } from "./format.js";
import { groupBy } from "./lines.js";
import { allLanes, ENDINGS } from "./lanes.js";
import { asPixels, stateColours } from "./palette.js";
import { choosePanel, openPanel, watchPanels } from "./panels.js";
import { changeView, invalidate, panView, view, zoomView } from "./state.js";
import { LINE_HEIGHT } from "./timeline.js";

const darkPreference = matchMedia("(prefers-color-scheme: dark)");
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const sortMenu = /** @type {HTMLSelectElement} */ (byId("sort"));
const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));

function isDarkTheme() {
  return view.theme ? view.theme === "dark" : darkPreference.matches;
}

/** The states that are drawn and that occur, each once. */
function statesInUse() {
  const all = sheets.flatMap(({ facts, rows, colours }) =>
    facts.states
      .map(([name], state) => ({ name, colour: colours[state] }))
      .filter(({ colour }, state) => colour && rows.some((row) => row.totals[state])),
  );
  return groupBy(all, ({ name, colour }) => `${colour} ${name}`).map(([, same]) => same[0]);
}

export function applyTheme() {
  document.documentElement.dataset.theme = isDarkTheme() ? "dark" : "light";
  for (const sheet of sheets) {
    sheet.colours = stateColours(sheet.facts.states, isDarkTheme());
    sheet.pixels = asPixels(sheet.colours);
  }
  const states = statesInUse();
  const names = [...new Set(states.map(({ name }) => name))];
  byId("legend").replaceChildren(
    ...states.map(({ name, colour }) => make("span", swatch(colour), name)),
  );
  if (sheets.some(({ rows }) => rows.some((row) => row.failed)))
    byId("legend").append(make("span", "✕ failed"));
  if (sheets.some(({ pauses }) => pauses.length))
    byId("legend").append(make("span", swatch(themeColour("pause")), "garbage collector"));
  const zoneSheets = [...new Set(allLanes.map(({ sheet }) => sheet))];
  if (zoneSheets.some(({ endings }) => endings[ENDINGS.indexOf("failed")].some(Boolean)))
    byId("legend").append(make("span", swatch(themeColour("error")), "zone closed by an error"));
  sortMenu.replaceChildren(
    new Option("Usual order", ""),
    ...names.map((name) => new Option(`Most time ${name}`, name)),
  );
}

export function showControls() {
  if (searchBox.value !== view.search) searchBox.value = view.search;
  sortMenu.value = view.sort;
  for (const tab of byId("profile").querySelectorAll("[data-weight]")) {
    tab.setAttribute(
      "aria-selected",
      `${!openPanel() && tab.getAttribute("data-weight") === view.weight}`,
    );
  }
  byId("show-alloc").hidden = !sheets.some(({ allocations }) => allocations.length);
  byId("show-live").hidden = !sheets.some(({ live }) => live.length);
  byId("with-native").hidden =
    view.weight !== "cpu" || !sheets.some(({ natives }) => natives.some((native) => native > 1));
  byId("with-native").setAttribute("aria-pressed", `${view.native}`);
  byId("as-flame").setAttribute("aria-pressed", `${!view.table}`);
  byId("as-table").setAttribute("aria-pressed", `${view.table}`);
}

export function showHeader() {
  const [{ facts }] = sheets;
  const title = sheets.length > 1 ? `${sheets.length} inputs` : facts.title || facts.path;
  const run = sheets.length > 1 ? undefined : facts.run;
  const whole = run?.hasBlindSpot ? "Lua may be unrecorded" : "none lost";
  const lost = run?.lost ? `${showCount(run.lost)} events lost` : whole;
  const hosts = new Set(sheets.map((sheet) => sheet.facts.host));
  const parts = [
    run?.lua,
    showTime(extent.end - extent.begin),
    run && `${showCount(run.resumes)} resumes, ${lost}`,
    ...hosts,
  ];
  document.title = `${title} · luaprof`;
  byId("title").textContent = byId("title").title = title;
  byId("facts").textContent = parts.filter(Boolean).join(" · ");
}

const switchTheme = () => changeView({ theme: isDarkTheme() ? "light" : "dark" });
const showAll = () => changeView({ range: extent, selection: null, rows: [] });
const zoomToSelection = () => changeView({ range: view.selection ?? view.range });

/** @param {number} lines */
const scrollLines = (lines) => changeView({ scroll: view.scroll + lines * LINE_HEIGHT });

/** @type {[string[], () => void][]} */
const KEYS = [
  [["w", "+", "="], () => zoomView(1 / 1.5, 0.5)],
  [["s", "-"], () => zoomView(1.5, 0.5)],
  [["a", "arrowleft"], () => panView(view.range, -0.15)],
  [["d", "arrowright"], () => panView(view.range, 0.15)],
  [["arrowup"], () => scrollLines(-3)],
  [["arrowdown"], () => scrollLines(3)],
  [["pageup"], () => scrollLines(-20)],
  [["pagedown"], () => scrollLines(20)],
  [["0", "home"], showAll],
  [["z"], zoomToSelection],
  [["t"], switchTheme],
  [["/"], () => searchBox.select()],
  [["?"], () => helpDialog.showModal()],
  [["escape"], () => changeView({ selection: null, rows: [] })],
];

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target } = event;
  const box = target instanceof HTMLInputElement && target.type !== "checkbox" ? target : null;
  if (box?.type === "search" && ["Enter", "Escape"].includes(event.key)) box.blur();
  const isTyping = box || target === sortMenu || helpDialog.open;
  const action = KEYS.find(([keys]) => keys.includes(event.key.toLowerCase()))?.[1];
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

export function watchControls() {
  addEventListener("keydown", onKey);
  watchPanels();
  darkPreference.onchange = () => invalidate("theme");
  searchBox.oninput = () => changeView({ search: searchBox.value, scroll: 0 }, "search");
  sortMenu.onchange = () => changeView({ sort: sortMenu.value, scroll: 0 });
  byId("theme").onclick = switchTheme;
  byId("show-help").onclick = () => helpDialog.showModal();
  byId("reset").onclick = showAll;
  byId("zoom-selection").onclick = zoomToSelection;
  byId("with-native").onclick = () => changeView({ native: !view.native });
  byId("as-flame").onclick = () => changeView({ table: false });
  byId("as-table").onclick = () => changeView({ table: true });
  for (const tab of byId("profile").querySelectorAll("[data-weight]")) {
    tab.addEventListener("click", () => {
      choosePanel("");
      changeView({ weight: tab.getAttribute("data-weight") ?? "cpu" });
    });
  }
}
