// The legend above the timeline, and the words that Help explains.
import { sheets } from "./data.js";
import { byId, make, swatch, themeColour } from "./dom.js";
import { allLanes, ENDINGS } from "./lanes.js";
import { groupBy } from "./lines.js";
import {
  explained,
  FINDING_MEANINGS,
  MARKS,
  stateLabel,
  stateMeaning,
  TERMS,
  WEIGHT_WORDS,
} from "./words.js";

/** @param {boolean} mustOccur */
export function drawnStates(mustOccur) {
  const all = sheets.flatMap((sheet) =>
    sheet.facts.states
      .map(([name], state) => ({
        name,
        label: stateLabel(sheet, state),
        meaning: stateMeaning(sheet, state),
        colour: sheet.colours[state],
      }))
      .filter(
        ({ colour }, state) =>
          colour && (!mustOccur || sheet.rows.some((row) => row.totals[state])),
      ),
  );
  return groupBy(all, ({ label, colour }) => `${colour} ${label}`).map(([, same]) => same[0]);
}

/**
 * Leaves an element alone if it would not change, so that a tooltip or an open menu stays.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function updateChildren(parent, children) {
  const isSame = (/** @type {Element} */ child, /** @type {number} */ at) =>
    child.isEqualNode(parent.children[at]);
  if (children.length !== parent.children.length || !children.every(isSame))
    parent.replaceChildren(...children);
}

/**
 * @param {string | Node} sign
 * @param {string} label
 * @param {string} meaning
 */
function legendItem(sign, label, meaning) {
  const item = explained("span", label, meaning);
  item.prepend(sign);
  return item;
}

export function drawLegend() {
  const items = drawnStates(true).map(({ colour, label, meaning }) =>
    legendItem(swatch(colour), label, meaning),
  );
  const zoneSheets = [...new Set(allLanes.map(({ sheet }) => sheet))];
  if (sheets.some(({ rows }) => rows.some((row) => row.failed)))
    items.push(legendItem("✕ ", ...MARKS.failure));
  if (sheets.some(({ pauses }) => pauses.length))
    items.push(legendItem(swatch(themeColour("pause")), ...MARKS.pause));
  if (zoneSheets.some(({ endings }) => endings[ENDINGS.indexOf("failed")].some(Boolean)))
    items.push(legendItem(swatch(themeColour("error")), ...MARKS.zoneError));
  updateChildren(byId("legend"), items);
}

/**
 * @param {string} heading
 * @param {[string, string, string?][]} entries a label, its meaning and its colour
 */
function glossary(heading, entries) {
  const items = entries.flatMap(([label, meaning, colour]) => [
    make("dt", colour ? swatch(colour) : "", label),
    make("dd", meaning),
  ]);
  return entries.length ? [make("h2", heading), make("dl", ...items)] : [];
}

export function showHelp() {
  const states = drawnStates(false).filter(({ meaning }) => meaning);
  const ofRecordings = [
    ...glossary(
      "Findings",
      Object.entries(FINDING_MEANINGS).map(([kind, meaning]) => [kind.toUpperCase(), meaning]),
    ),
    ...glossary("Profiles", Object.values(WEIGHT_WORDS)),
    ...glossary("Other words", [...Object.values(MARKS), ...Object.entries(TERMS)]),
  ];
  byId("glossary").replaceChildren(
    ...glossary(
      "States",
      states.map(({ label, meaning, name, colour }) => [
        label,
        label === name ? meaning : `${meaning} Files call it ${name}.`,
        colour,
      ]),
    ),
    ...(sheets.some(({ facts }) => facts.run) ? ofRecordings : []),
  );
  /** @type {HTMLDialogElement} */ (byId("help")).showModal();
}
