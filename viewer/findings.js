// The list of findings, and the way from one to its worst case.
import { checkReach } from "./banners.js";
import { COROUTINE_ROW, eachPiece, onData, sheets } from "./data.js";
import { byId, make } from "./dom.js";
import { describeKept } from "./kept.js";
import { reveal } from "./labels.js";
import { lineByKey } from "./lines.js";
import { choosePanel } from "./panels.js";
import { pausesIn } from "./pauses.js";
import { frameAt } from "./stacks.js";
import { changeView, view } from "./state.js";
import { explained, FINDING_MEANINGS, inputLabel } from "./words.js";
import { describeFinding } from "./worst_case.js";

/** @param {import("./data.js").Sheet} sheet */
function casesOf(sheet) {
  return (sheet.facts.findings ?? []).map((finding) => {
    const range = {
      begin: sheet.facts.offset + finding.begin,
      end: sheet.facts.offset + finding.end,
    };
    return { ...finding, sheet, range };
  });
}

/** @typedef {ReturnType<typeof casesOf>[number]} Case */

/** @type {Record<string, string>} what the profile shows for a kind, if not CPU time */
const FINDING_WEIGHTS = {
  blocked: "blocked",
  leak: "suspended",
  slow: "suspended",
  stuck: "suspended",
  growth: "live",
};

/** @type {Case[]} */
let allFindings = [];

onData(() => (allFindings = sheets.flatMap(casesOf)));

/**
 * The row that spent most of the worst case at the finding's stack; a coroutine before its thread.
 * @param {Case} finding
 */
function guiltyRow({ sheet, stack, range, kind }) {
  const times = sheet.rows.map(() => 0);
  for (const row of sheet.rows) {
    eachPiece(row, range, (piece, time) => {
      if (sheet.facts.tags[sheet.tag[piece] - 1][1] === stack)
        times[row.index] += time / (row.members || 1);
    });
  }
  const { samples } = sheet;
  for (let at = 0; kind === "hog" && at < samples.length && samples[at] <= range.end; at += 5) {
    const row = samples[at + 2] || samples[at + 1];
    if (row && samples[at] >= range.begin && samples[at + 3] === stack)
      times[row - 1] += samples[at + 4];
  }
  for (const pause of kind === "gc" ? pausesIn(sheet, range) : []) {
    for (const row of pause.rows.filter((index) => index >= 0))
      times[row] += pause.end - pause.begin;
  }
  const scores = times.map(
    (time, index) => time * (sheet.rows[index].kind === COROUTINE_ROW ? 2 : 1),
  );
  const best = scores.reduce((most, score) => Math.max(most, score), 0);
  return best ? sheet.rows[scores.indexOf(best)] : undefined;
}

/** Scrolls the side panel as far as the worst case's heading, and its guilty line. */
function showWorstCase() {
  for (const selector of ["h2", ".here"])
    byId("details").querySelector(selector)?.scrollIntoView({ block: "nearest" });
}

/** @param {number} index */
function goToFinding(index) {
  const finding = allFindings[index];
  changeView({ finding: index, kept: [], zoom: [], compare: false });
  requestAnimationFrame(showWorstCase);
  if (!checkReach(finding.range)) return;
  const margin = (finding.range.end - finding.range.begin) / 2;
  const isOfProcess = ["gc", "growth"].includes(finding.kind) && !finding.isStall;
  const own = isOfProcess ? undefined : lineByKey.get(guiltyRow(finding)?.key ?? "");
  const byBytes = finding.kind === "gc" && isOfProcess && finding.sheet.allocations.length > 0;
  const group = own?.ancestors.at(-1);
  const line = finding.kind === "leak" && group?.key.startsWith("g") ? group : own;
  if (own) reveal(own);
  choosePanel("");
  changeView({
    range: { begin: finding.range.begin - margin, end: finding.range.end + margin },
    selection: finding.range,
    rows: line ? [line.key] : [],
    weight: byBytes ? "alloc" : (FINDING_WEIGHTS[finding.kind] ?? "cpu"),
  });
}

/**
 * @param {Case} finding
 * @param {number} index
 */
function findingButton(finding, index) {
  const place = finding.lead ? frameAt(finding.sheet, finding.lead).here : "no Lua stack";
  const button = make(
    "button.finding",
    explained(`span.kind.${finding.kind}`, finding.kind, FINDING_MEANINGS[finding.kind]),
    finding.figures,
    make("code", place),
    make(
      "span.faint",
      [finding.cause, sheets.length > 1 && inputLabel(finding.sheet)].filter(Boolean).join(" · "),
    ),
  );
  button.onclick = () => goToFinding(index);
  return button;
}

export function listFindings() {
  const runs = sheets.flatMap(({ facts }) => facts.run ?? []);
  const warnings = [...new Set(runs.flatMap((run) => run.warnings))];
  const verdicts = runs.length
    ? sheets.flatMap(({ facts: { run, path } }) =>
        run ? `${runs.length > 1 ? `${path}: ` : ""}${run.verdict}` : [],
      )
    : ["A statemap file has no findings or flame graphs; a luaprof recording has."];
  const list = make("div.finding-list", ...allFindings.map(findingButton));
  const scroll = byId("findings").querySelector(".finding-list")?.scrollTop ?? 0;
  byId("findings").replaceChildren(
    make("h2", "Findings"),
    ...verdicts.map((verdict) => make("p.verdict", verdict)),
    ...(allFindings.length ? [list] : []),
    ...warnings.map((warning) => make("p.warning", warning)),
  );
  list.scrollTop = scroll;
}

export function showFinding() {
  const finding = allFindings.at(view.finding);
  document
    .querySelectorAll(".finding")
    .forEach((button, index) => button.setAttribute("aria-pressed", `${index === view.finding}`));
  const kept = describeKept();
  byId("details").replaceChildren(...(kept.length || !finding ? kept : describeFinding(finding)));
}
