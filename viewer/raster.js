// Paints the states of some rows into one band of pixels. A column shows the proportions of all
// the states in it, one above the other, and the least of them still gets a pixel.
import { pieceAfter } from "./data.js";
import { isMany, withoutCovered } from "./times.js";

/** @typedef {import("./data.js").Row | import("./lanes.js").Lane} Row */

export class Band {
  /**
   * @param {number} width in pixels
   * @param {import("./state.js").Range} range
   */
  constructor(width, range) {
    this.width = width;
    this.range = range;
    /** Each state's time in each column; and where its pieces start and stop covering whole ones. */
    this.amounts = new Float64Array();
    this.steps = new Float64Array();
    /** @type {Set<Row["sheet"]>} those with a mixture too wide to pass for detail */
    this.coarse = new Set();
  }

  /**
   * A piece costs the same however wide it is.
   * @param {Row} row
   */
  add(row) {
    const { begin, end, weight, tag, mixed, stateOf } = row.sheet;
    const { amounts, steps, width } = this;
    const [origin, until] = [this.range.begin, this.range.end];
    const scale = width / (until - origin);
    let widestMixture = 0;
    for (let piece = pieceAfter(row, origin); piece < row.limit && begin[piece] < until; piece++) {
      if (!tag[piece] || begin[piece] === end[piece]) continue;
      const left = Math.max((begin[piece] - origin) * scale, 0);
      const right = Math.min((end[piece] - origin) * scale, width);
      const density = mixed[piece] ? weight[piece] / (end[piece] - begin[piece]) : 1;
      const base = stateOf[tag[piece]] * (width + 2);
      const first = left | 0;
      const last = right | 0;
      if (first === last) {
        amounts[base + first] += (right - left) * density;
        continue;
      }
      amounts[base + first] += (first + 1 - left) * density;
      amounts[base + last] += (right - last) * density;
      steps[base + first + 1] += density;
      steps[base + last] -= density;
      if (mixed[piece] && right - left > widestMixture) widestMixture = right - left;
    }
    if (widestMixture > width / 100) this.coarse.add(row.sheet);
  }

  /**
   * Sums the rows, which are of one sheet. Returns the drawn states that they have.
   * @param {Row[]} rows
   */
  measure(rows) {
    const { pixels } = rows[0].sheet;
    const stride = this.width + 2;
    if (this.amounts.length < pixels.length * stride) {
      this.amounts = new Float64Array(pixels.length * stride);
      this.steps = new Float64Array(pixels.length * stride);
    }
    const states = [...pixels.keys()].filter(
      (state) => pixels[state] && rows.some((row) => row.totals[state]),
    );
    for (const state of states) {
      this.amounts.fill(0, state * stride, (state + 1) * stride);
      this.steps.fill(0, state * stride, (state + 1) * stride);
    }
    for (const row of rows) this.add(row);
    for (const state of states) {
      for (let at = state * stride, covering = 0; at < (state + 1) * stride; at++) {
        covering += this.steps[at];
        if (covering > 1e-9) this.amounts[at] += covering;
      }
    }
    return states;
  }

  /**
   * A group fills a column only as far as any of its members was alive in it. Else brief coroutines
   * would look like a busy one.
   * @param {import("./data.js").Row[]} rows
   * @param {Uint32Array} image
   * @param {number} height
   */
  paintRows(rows, image, height) {
    this.paint(withoutCovered(rows), image, height, +isMany(rows));
  }

  /**
   * @param {Row[]} rows
   * @param {Uint32Array} image `height` lines of `width` pixels
   * @param {number} height
   * @param {number} least the time, in columns, that fills one; with less it is only partly filled
   */
  paint(rows, image, height, least) {
    const states = this.measure(rows);
    const { amounts, width } = this;
    const { pixels } = rows[0].sheet;
    for (let x = 0; x < width; x++) {
      let total = 0;
      let left = 0;
      for (let i = 0; i < states.length; i++) {
        const amount = amounts[states[i] * (width + 2) + x];
        total += amount;
        if (amount > 0) left++;
      }
      let y = height;
      total = Math.max(total, least);
      for (let i = 0, sum = 0; left && y > 0; i++) {
        const amount = amounts[states[i] * (width + 2) + x];
        if (!(amount > 0)) continue;
        sum += amount;
        left--;
        const top = Math.min(Math.max(Math.round(height * (1 - sum / total)), left), y - 1);
        const pixel = pixels[states[i]];
        while (y > top) image[--y * width + x] = pixel;
      }
    }
  }
}
