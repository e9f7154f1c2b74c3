// The profile under the timeline: its sum, its forms, and when they are drawn.
import { canCompare, chosenCosts, fewSamplesWords, isComparing, scopeWords } from "./costs.js";
import { showWeight, sumOfCosts } from "./costs.js";
import { sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { drawFlame, watchFlame } from "./flame.js";
import { renewTooltip } from "./focus.js";
import { changeWords, treeOf } from "./profile.js";
import { drawSource } from "./source.js";
import { changeView, onViewChange, view } from "./state.js";
import { drawCallTree, drawTable } from "./table.js";

const PROFILE_DELAY = 80; // milliseconds; while the view moves, only the timeline is redrawn
const NOTABLE_GUESS = 0.005; // of a sum

/** After a change of these the profile is drawn a little later, and of the others at once. */
const MOVING_KEYS = ["range", "selection", "rows", "search", "size", "theme", "data"];
const PROFILE_KEYS = "weight table tree native compare zoom orders folds source line panel".split(
  " ",
);

/** @type {[string, {table: boolean, tree: string}][]} by the id of their button */
const PROFILE_FORMS = [
  ["as-flame", { table: false, tree: "" }],
  ["as-table", { table: true, tree: "" }],
  ["as-top-down", { table: false, tree: "down" }],
  ["as-bottom-up", { table: false, tree: "up" }],
];

let profileTimer = 0;

/** @param {import("./costs.js").Costs} costs */
function profileSum({ list, guessed }) {
  const total = sumOfCosts(list);
  if (isComparing()) {
    const before = sumOfCosts(list.filter(({ sheet }) => sheet === sheets[0]));
    const change = changeWords(before, total - before) || "no change";
    return `${showWeight(before)} before, ${showWeight(total - before)} after: ${change}`;
  }
  const sum = `${guessed > total * NOTABLE_GUESS ? "≈ " : ""}${total ? showWeight(total) : "None"}`;
  return `${sum} ${view.weight === "live" ? "at the end, all rows" : scopeWords()}`;
}

function drawProfile() {
  const costs = chosenCosts(view.weight);
  const few = costs.list.length ? fewSamplesWords(costs.samples) : "";
  const scope = byId("scope");
  scope.replaceChildren(profileSum(costs), ...(few ? [make("span.warning", ` · ${few}`)] : []));
  scope.title = `${scope.textContent}${few && ". So the shares are rough."}`;
  byId("flame").hidden = view.table || Boolean(view.tree);
  byId("functions").hidden = !byId("flame").hidden;
  if (view.tree) drawCallTree(costs.list, view.tree === "up");
  else if (view.table) drawTable(costs.list, sumOfCosts(costs.list));
  else drawFlame(treeOf(costs.list, false));
  drawSource(costs);
  renewTooltip();
}

/** @param {Set<string>} changed */
function followProfile(changed) {
  for (const [id, { table, tree }] of PROFILE_FORMS)
    byId(id).ariaPressed = `${view.tree ? tree === view.tree : !tree && table === view.table}`;
  byId("compare").hidden = !canCompare();
  byId("compare").ariaPressed = `${isComparing()}`;
  const isPrompt = PROFILE_KEYS.some((key) => changed.has(key));
  if (!isPrompt && !MOVING_KEYS.some((key) => changed.has(key))) return;
  clearTimeout(profileTimer);
  profileTimer = setTimeout(drawProfile, isPrompt ? 0 : PROFILE_DELAY);
}

export function watchProfile() {
  for (const [id, form] of PROFILE_FORMS) byId(id).onclick = () => changeView(form);
  byId("compare").onclick = () => changeView({ compare: !view.compare });
  watchFlame();
  onViewChange(followProfile);
}
