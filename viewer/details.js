// What is under the pointer: one state with all that is known of it, or a mixture's proportions.
import { COROUTINE_ROW, eachPiece, stateName } from "./data.js";
import { make, swatch } from "./dom.js";
import { showShare, showTime } from "./format.js";
import { frameAt, leadOf, stackView } from "./stacks.js";
import { isMany, runnerAt, withoutCovered } from "./times.js";
import { entityWords, spanWords, stateLabel } from "./words.js";

/** @typedef {import("./data.js").Row} Row */
/** @typedef {import("./data.js").Sheet} Sheet */
/** @typedef {import("./state.js").Range} Range */

const TOOLTIP_FRAMES = 8;

/** @param {Row} row */
export function rowName(row) {
  return [row.group, row.label, entityWords(row.entity).whole].filter(Boolean).join(" · ");
}

/**
 * @param {Row} row
 * @param {string} id of another entity in its process
 */
function siblingName(row, id) {
  const entity = row.entity.replace(/\/.*/, `/${id}`);
  const sibling = row.sheet.rows.find((other) => other.entity === entity);
  return sibling ? rowName(sibling) : entityWords(entity).whole;
}

/**
 * @param {Row} row
 * @param {number} piece
 */
function runnerOf(row, piece) {
  const [tid, resumer] = runnerAt(row, piece);
  if (!tid || ["suspended", "unknown"].includes(stateName(row.sheet, row.sheet.tag[piece])))
    return [];
  return [
    make("p", `On ${siblingName(row, `${tid}`)}`),
    make("p", `Resumed by ${resumer ? siblingName(row, `co${resumer}`) : "the thread itself"}`),
  ];
}

/**
 * The stack of the row's sample that is nearest to `time`, within a range; or 0.
 * @param {Row} row
 * @param {Range} range
 * @param {number} time
 */
function sampleNear(row, range, time) {
  const { samples, facts } = row.sheet;
  const column = row.kind === COROUTINE_ROW ? 2 : 1;
  let [stack, distance] = [0, Infinity];
  for (let at = 0; !facts.sampleGrain && at < samples.length && samples[at] < range.end; at += 5) {
    if (samples[at + column] !== row.index + 1 || samples[at] < range.begin) continue;
    if (Math.abs(samples[at] - time) < distance)
      [stack, distance] = [samples[at + 3], Math.abs(samples[at] - time)];
  }
  return stack;
}

/**
 * @param {Sheet} sheet
 * @param {number} state
 * @param {string} figures
 */
function stateLine(sheet, state, figures) {
  return make(
    "p",
    swatch(sheet.colours[state]),
    make("b", stateLabel(sheet, state)),
    ` ${figures}`,
  );
}

/**
 * @param {Row} row
 * @param {number} piece
 * @param {number} time
 * @param {number} most frames
 */
function describePiece(row, piece, time, most) {
  const { sheet } = row;
  const [state, tagged, call, note] = sheet.facts.tags[sheet.tag[piece] - 1];
  const range = { begin: sheet.begin[piece], end: sheet.end[piece] };
  const length = range.end - range.begin;
  const { least, from } = spanWords(sheet, range);
  const sampled =
    stateName(sheet, sheet.tag[piece]) === "on-cpu" ? sampleNear(row, range, time) : 0;
  return [
    stateLine(sheet, state, `for ${least}${showTime(length)}, ${from}`),
    ...(call || note ? [make("p.note", [call, note].filter(Boolean).join(" on "))] : []),
    ...runnerOf(row, piece),
    ...(sampled ? [make("p.faint", "The nearest sample:")] : []),
    stackView(sheet, tagged || sampled, { most }),
  ];
}

/**
 * @param {Sheet} sheet
 * @param {Map<number, number>} weights by tag
 * @param {number} least the time of which the shares are, if the weights are less
 */
function describeMixture(sheet, weights, least) {
  const tags = [...weights].sort((a, b) => b[1] - a[1]);
  const whole = Math.max(
    least,
    tags.reduce((sum, [, weight]) => sum + weight, 0),
  );
  return [...new Set(tags.map(([tag]) => sheet.stateOf[tag]))].map((state) => {
    const own = tags.filter(([tag]) => sheet.stateOf[tag] === state);
    const [, stack, call] = sheet.facts.tags[own[0][0] - 1];
    const line = stateLine(
      sheet,
      state,
      showShare(
        own.reduce((sum, [, weight]) => sum + weight, 0),
        whole,
      ),
    );
    const place = [call, stack ? frameAt(sheet, leadOf(sheet, stack)).here : ""]
      .filter(Boolean)
      .join(", ");
    if (place) line.append(make("span.faint", ` ${own.length > 1 ? "mostly " : ""}at ${place}`));
    return line;
  });
}

/**
 * Describes what some rows did in the time of one pixel. Empty if they did nothing.
 * @param {string} title
 * @param {Row[]} rows of one sheet
 * @param {Range} pixel
 * @param {boolean} isBrief
 */
export function describeStates(title, rows, pixel, isBrief) {
  /** @type {Map<number, number>} */
  const weights = new Map();
  let main = { row: rows[0], piece: 0, weight: 0 };
  for (const row of withoutCovered(rows)) {
    eachPiece(row, pixel, (piece, weight) => {
      const tag = row.sheet.tag[piece];
      if (!row.sheet.colours[row.sheet.stateOf[tag]]) return;
      weights.set(tag, (weights.get(tag) ?? 0) + weight);
      if (weight > main.weight) main = { row, piece, weight };
    });
  }
  if (!weights.size) return [];
  const { sheet } = main.row;
  const isAlone = rows.length === 1 && !main.row.members;
  const isPlain =
    isAlone && !sheet.mixed[main.piece] && sheet.weight[main.piece] >= pixel.end - pixel.begin;
  const most = isBrief ? TOOLTIP_FRAMES : Infinity;
  return [
    make("p.faint", isAlone ? rowName(main.row) : title),
    ...(isPlain
      ? describePiece(main.row, main.piece, pixel.begin, most)
      : describeMixture(sheet, weights, isMany(rows) ? pixel.end - pixel.begin : 0)),
  ];
}
