// Reads what luaprof embedded in the page; src/view/sheet.h has the format. All times become
// nanoseconds since the start of the earliest input.

/**
 * @typedef {object} Finding
 * @property {"blocked" | "hog" | "leak"} kind
 * @property {number} count
 * @property {number} total
 * @property {number} worst
 * @property {number} begin of the worst case
 * @property {number} end
 * @property {number} stack
 * @property {number} lead the part of the stack from the user's innermost frame
 * @property {string} call
 * @property {boolean} confirmed
 * @property {boolean} estimated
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
 * @property {[string, string][]} states names and colours
 * @property {[number, number, string, string][]} tags state, stack, call and note, from tag 1
 * @property {[string, string, string, string, number, number, number, number][]} rows
 * @property {{lua: string, resumes: number, lost: number, stall: number, warnings: string[]}} [run]
 * @property {Finding[]} [findings]
 * @property {Record<number, {first: number, lines: string[]}>} [sources] by stack
 * @property {[string, string, number, number][]} [functions] name, file, first line, is the user's
 * @property {{name: string, unit: string, values: number[]}[]} [counters]
 * @property {number} [sampleGrain]
 */

/**
 * One input. A piece is a time in one state; the pieces of a mixture share their begin and end.
 * @typedef {object} Sheet
 * @property {Facts} facts
 * @property {Row[]} rows
 * @property {Float64Array} begin by piece
 * @property {Float64Array} end
 * @property {Float64Array} weight
 * @property {Uint32Array} tag
 * @property {Uint8Array} mixed
 * @property {Uint8Array} stateOf by tag
 * @property {number[]} stacks the caller, function and line of each
 * @property {number[]} samples the time, thread's row + 1, coroutine's row + 1, stack and weight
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
 * @property {string} process
 * @property {string} group
 * @property {number} kind
 * @property {number} members 0, unless it stands for many
 * @property {boolean} failed
 * @property {number} first its pieces
 * @property {number} limit
 * @property {number[]} runners a piece, and the thread and resumer from there on
 * @property {number[]} totals by state
 */

export const THREAD_ROW = 1;
export const COROUTINE_ROW = 2;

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
  const pieces = facts.rows.reduce((sum, row) => sum + row[7], 0);
  /** @type {Sheet} */
  const sheet = {
    facts,
    rows: [],
    begin: new Float64Array(pieces),
    end: new Float64Array(pieces),
    weight: new Float64Array(pieces),
    tag: new Uint32Array(pieces),
    mixed: new Uint8Array(pieces),
    stateOf: Uint8Array.from([0, ...facts.tags.map(([state]) => state)]),
    stacks: [0, 0, 0],
    samples: [],
    colours: [],
    pixels: new Uint32Array(),
  };
  let limit = 0;
  sheet.rows = facts.rows.map(
    ([entity, label, process, group, kind, members, failed, count], index) => {
      const names = { key: `${place}.${index}`, entity, label, process, group };
      const parts = {
        first: limit,
        limit: (limit += count),
        runners: [],
        totals: facts.states.map(() => 0),
      };
      const row = { sheet, index, kind, members, failed: failed > 0, ...names, ...parts };
      readPieces(row, numbers);
      return row;
    },
  );
  numbers.part(sheet.stacks);
  numbers.part(sheet.samples);
  for (let at = 0, time = 0; at < sheet.samples.length; at += 5) {
    time += sheet.samples[at];
    sheet.samples[at] = facts.offset + time;
  }
  return sheet;
}

const embeddedNumbers = document.querySelectorAll("script.numbers");

export const sheets = [...document.querySelectorAll("script.facts")].map((script, place) =>
  readSheet(
    JSON.parse(script.textContent ?? ""),
    new NumberReader(embeddedNumbers[place].textContent ?? ""),
    place,
  ),
);

const earliest = Math.min(...sheets.map(({ facts }) => facts.offset + facts.begin));

/** All the time that any input covers. */
export const extent = {
  begin: earliest,
  end: Math.max(earliest + 1, ...sheets.map(({ facts }) => facts.offset + facts.end)),
};

/**
 * The row's first piece that ends after `time`, or its limit.
 * @param {Row} row
 * @param {number} time
 */
export function pieceAfter(row, time) {
  let [low, high] = [row.first, row.limit];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (row.sheet.end[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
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
