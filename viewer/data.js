// Reads what luaprof embedded in the page; src/view/sheet.h has the format. All times become
// nanoseconds since the start of the earliest input.

/**
 * @typedef {object} Finding
 * @property {"blocked" | "hog" | "leak" | "gc" | "growth" | "slow" | "stuck" | "error"} kind
 * @property {string} figures
 * @property {string} cause
 * @property {import("./parts.js").Part[]} parts of the worst case
 * @property {number} count of its cases
 * @property {number} worst
 * @property {number} usual the length of a request that is not slow, or of a stuck coroutine's waits
 * @property {number} bytes of growth
 * @property {number} perSecond of a leak or of growth
 * @property {number} begin of the worst case
 * @property {number} end
 * @property {number} stack
 * @property {number} lead the part of the stack from the user's innermost frame
 * @property {boolean} estimated
 * @property {boolean} isStall
 * @property {string} thread the entity that a stall held
 * @property {string} task of slow requests
 */

/**
 * A state's name, and the colour that its file gives it. One of luaprof's own states also has a
 * colour for the light theme and one for the dark, and a label.
 * @typedef {[string, string, string?, string?, string?]} State
 */

/**
 * What an input says of itself. Only a recording has the optional parts.
 * @typedef {object} Facts
 * @property {string} path
 * @property {string} title
 * @property {string} host
 * @property {number} offset
 * @property {number} begin
 * @property {number} end
 * @property {State[]} states
 * @property {[number, number, string, string][]} tags state, stack, call and note, from tag 1
 * @property {[string, string, string, string, string, number, number, number, number,
 *   number][]} rows
 * @property {{lua: string, resumes: number, lost: number, hasBlindSpot: boolean, isCutOff: boolean,
 *   verdict: string, figures: [string, string][], warnings: string[],
 *   allocationDoubt: string}} [run]
 * @property {Finding[]} [findings]
 * @property {import("./requests.js").Task[]} [tasks]
 * @property {Record<number, Record<number, string>>} [sources] the texts of lines, by their numbers
 * @property {[string, string, number, number, number][]} [functions] name, file, first line, is the
 *   user's, and its key in `sources`
 * @property {number[]} [counterparts] by function: the same one in the other recording, or 0
 * @property {{name: string, unit: string, values: number[]}[]} [counters]
 * @property {number} [sampleGrain]
 * @property {number} [zoneGrain] shorter zones are joined
 * @property {{count: number, total: number, run: number, worst: number, worstEnd: number,
 *   percentiles: number[]}} [frames]
 * @property {{name: string, values: number[][]}[]} [gauges] the program's counters. A value is its
 *   time and itself; several that were joined also have their last time, lowest and highest.
 * @property {number} [gaugeGrain]
 * @property {[number, string, string][]} [log] time, entity and text
 * @property {number} [logDropped] lines before those
 * @property {number} [judgedUntil] on the live page: how much of the run the findings cover
 * @property {number} [stalledFor] likewise: the length of a stall that goes on
 * @property {number} [framelessFor]
 */

/**
 * One input. A piece is a time in one state; the pieces of a mixture share their begin and end.
 * @typedef {object} Sheet
 * @property {Facts} facts
 * @property {Row[]} rows
 * @property {Float64Array} begin by piece
 * @property {Float64Array} end
 * @property {Float64Array} reach the latest end so far in the row; equal to `end` here, unlike in a lane
 * @property {Float64Array} weight
 * @property {Uint32Array} tag
 * @property {Uint8Array} mixed
 * @property {Uint8Array} stateOf by tag
 * @property {number[]} stacks the caller, function and line of each
 * @property {number[]} samples the time, thread's row + 1, coroutine's row + 1, stack and weight
 * @property {number[]} natives by sample: twice its stack with native frames, + 1 for an estimate
 * @property {number[]} sampleNotes by sample: twice the number joined, + 1 if its line is unsure
 * @property {number[]} unsampled each stack and its CPU time that no sample stands for
 * @property {number[]} allocations as the samples, with bytes for weights
 * @property {number[]} live each stack and its bytes, at the end
 * @property {number[]} pauses for pauses.js to read
 * @property {number[]} zones for lanes.js to read
 * @property {number[]} names
 * @property {number[]} frames for annotations.js to read
 * @property {string[]} colours by state
 * @property {Uint32Array} pixels
 */

/**
 * @typedef {object} Row
 * @property {Sheet} sheet
 * @property {string} key
 * @property {number} index in its sheet
 * @property {string} entity
 * @property {string} label
 * @property {string} task what a coroutine was for
 * @property {string} process
 * @property {string} group
 * @property {number} kind
 * @property {number} members 0, unless it stands for many
 * @property {boolean} failed
 * @property {number} unsampled the stack that shows its CPU time where no sample does
 * @property {number} first its pieces
 * @property {number} limit
 * @property {number[]} runners a piece, and the thread and resumer from there on
 * @property {number[]} totals by state
 */

export const THREAD_ROW = 1;
export const COROUTINE_ROW = 2;
export const GPU_ROW = 3;

class NumberReader {
  /** @param {string} base64 */
  constructor(base64) {
    this.bytes = atob(base64);
    this.at = 0;
  }

  next() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes.charCodeAt(this.at++);
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @param {number[]} list gets all the numbers of a part that starts with its size */
  part(list) {
    const size = this.next();
    for (const end = this.at + size; this.at < end;) list.push(this.next());
    return list;
  }
}

/**
 * @param {Row} row
 * @param {NumberReader} numbers
 */
function readPieces(row, numbers) {
  const { begin, end, weight, tag, mixed, stateOf, facts } = row.sheet;
  // Summed without the offset, which may be so large that adding a short time changes nothing.
  let from = 0;
  let to = row.limit > row.first ? numbers.next() : 0;
  for (let piece = row.first; piece < row.limit; piece++) {
    const head = numbers.next();
    const kind = head % 4;
    if (kind !== 3) {
      from = to;
      to += numbers.next();
    }
    if (kind === 1) row.runners.push(piece, numbers.next(), numbers.next());
    begin[piece] = facts.offset + from;
    end[piece] = facts.offset + to;
    tag[piece] = head / 4;
    mixed[piece] = kind >> 1;
    weight[piece] = kind >= 2 ? numbers.next() : to - from;
    if (head >= 4) row.totals[stateOf[tag[piece]]] += weight[piece];
  }
}

/**
 * @param {Facts} facts
 * @param {NumberReader} numbers
 * @param {number} place among the inputs
 */
function readSheet(facts, numbers, place) {
  const pieces = facts.rows.reduce((sum, row) => sum + row[8], 0);
  const end = new Float64Array(pieces);
  /** @type {Sheet} */
  const sheet = {
    facts,
    rows: [],
    begin: new Float64Array(pieces),
    end,
    reach: end,
    weight: new Float64Array(pieces),
    tag: new Uint32Array(pieces),
    mixed: new Uint8Array(pieces),
    stateOf: Uint8Array.from([0, ...facts.tags.map(([state]) => state)]),
    stacks: [0, 0, 0],
    samples: [],
    natives: [],
    sampleNotes: [],
    unsampled: [],
    allocations: [],
    live: [],
    pauses: [],
    zones: [],
    names: [],
    frames: [],
    colours: [],
    pixels: new Uint32Array(),
  };
  let limit = 0;
  const taken = new Set();
  sheet.rows = facts.rows.map(
    ([entity, label, task, process, group, kind, members, failed, count, unsampled], index) => {
      // A key made from the entity's name still finds the row when the live page gets new data.
      const key = `${place}.${facts.run && entity && !taken.has(entity) ? entity : index}`;
      taken.add(entity);
      const names = { key, entity, label, task, process, group };
      const parts = {
        first: limit,
        limit: (limit += count),
        runners: [],
        unsampled,
        totals: facts.states.map(() => 0),
      };
      const row = { sheet, index, kind, members, failed: failed > 0, ...names, ...parts };
      readPieces(row, numbers);
      return row;
    },
  );
  for (const part of [sheet.stacks, sheet.samples, sheet.zones, sheet.names, sheet.frames])
    numbers.part(part);
  for (const part of [sheet.natives, sheet.allocations, sheet.live, sheet.pauses])
    numbers.part(part);
  for (const part of [sheet.sampleNotes, sheet.unsampled]) numbers.part(part);
  for (const samples of [sheet.samples, sheet.allocations]) {
    for (let at = 0, time = 0; at < samples.length; at += 5) {
      time += samples[at];
      samples[at] = facts.offset + time;
    }
  }
  return sheet;
}

/** @type {Sheet[]} */
export const sheets = [];

/** All the time that any input covers. */
export const extent = { begin: 0, end: 1 };

/** @type {(() => void)[]} */
const dataListeners = [];

/** @param {() => void} listener is called now, and whenever the sheets have been replaced */
export function onData(listener) {
  dataListeners.push(listener);
  listener();
}

/** @param {ParentNode} root holds the sheets that take the place of those so far */
export function loadSheets(root) {
  const numbers = root.querySelectorAll("script.numbers");
  const read = [...root.querySelectorAll("script.facts")].map((script, place) =>
    readSheet(
      JSON.parse(script.textContent ?? ""),
      new NumberReader(numbers[place].textContent ?? ""),
      place,
    ),
  );
  sheets.splice(0, sheets.length, ...read);
  extent.begin = Math.min(...sheets.map(({ facts }) => facts.offset + facts.begin));
  extent.end = Math.max(extent.begin + 1, ...sheets.map(({ facts }) => facts.offset + facts.end));
  for (const listener of dataListeners) listener();
}

loadSheets(document);

/**
 * The first index from which `holds` is true, or `limit`.
 * @param {number} first
 * @param {number} limit
 * @param {(index: number) => boolean} holds
 */
export function firstWhere(first, limit, holds) {
  let [low, high] = [first, limit];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * The first piece of a row or a lane that ends after `time`, or its limit.
 * @param {{first: number, limit: number, sheet: {reach: Float64Array}}} row
 * @param {number} time
 */
export function pieceAfter({ first, limit, sheet }, time) {
  return firstWhere(first, limit, (piece) => sheet.reach[piece] > time);
}

/**
 * Calls `visit` for each piece in a range, with the weight that falls into the range.
 * @param {Row} row
 * @param {{begin: number, end: number}} range
 * @param {(piece: number, weight: number) => void} visit
 */
export function eachPiece(row, range, visit) {
  const { begin, end, weight, tag } = row.sheet;
  for (
    let piece = pieceAfter(row, range.begin);
    piece < row.limit && begin[piece] < range.end;
    piece++
  ) {
    const within = Math.min(end[piece], range.end) - Math.max(begin[piece], range.begin);
    const length = end[piece] - begin[piece]; // 0 if a large offset has rounded it away
    if (tag[piece]) visit(piece, length ? (weight[piece] * within) / length : weight[piece]);
  }
}

/**
 * The name of a piece's state.
 * @param {Sheet} sheet
 * @param {number} tag
 */
export function stateName(sheet, tag) {
  return sheet.facts.states[sheet.stateOf[tag]][0];
}
