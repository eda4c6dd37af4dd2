// The operations that score a row. Each adds to the classes' scores, and says whether the row gave evidence.

import { countBelow, find } from "./arrays.js";
import { hashOfString } from "./hashes.js";
import { spelled } from "./rows.js";

/**
 * @typedef {import("./rows.js").Row} Row
 * @typedef {(row: Row, out: Float64Array) => boolean} Operation
 * @typedef {{size: number, of: (row: Row) => number}} Cells
 * @typedef {(row: Row) => ArrayLike<number>} Numbers
 * @typedef {ReturnType<typeof scores>} Scores
 * @typedef {ReturnType<typeof forest>} Forest
 */

const DAY = 86400e6;
const LOWEST_SCORE = -1e300;

/**
 * A sparse table of scores. Its rows are summed with `add`, and `finish` hands the sum over.
 * A slot past the classes stands for a row of `shared`, to be added as many times as the slot's value.
 * @param {object} table
 * @param {number} table.classCount
 * @param {Uint32Array} table.kept For each row, its place among the distinct ones.
 * @param {Uint32Array} table.sizes How many slots each of those has.
 * @param {Uint32Array} table.slots
 * @param {Float32Array | Float64Array} table.values
 * @param {Float64Array} table.shared
 */
export function scores({ classCount, kept, sizes, slots, values, shared }) {
  const starts = new Uint32Array(sizes.length + 1);
  sizes.forEach((size, at) => (starts[at + 1] = starts[at] + size));
  const sums = new Float64Array(classCount + shared.length / classCount);
  return {
    sums,
    /** @type {(row: number, times: number) => void} */
    add(row, times) {
      addEntries(sums, slots, values, starts[kept[row]], starts[kept[row] + 1], times);
    },
    /** @type {(out: Float64Array, scale: number) => void} */
    finish(out, scale) {
      for (let slot = classCount; slot < sums.length; slot++) {
        if (sums[slot]) addRow(sums, shared, slot - classCount, sums[slot], classCount);
      }
      addRow(out, sums, 0, scale, classCount);
      sums.fill(0);
    },
  };
}

/**
 * Most of the time goes here. Arrays that come as arguments are read faster than those of a closure.
 * @param {Float64Array} sums
 * @param {Uint32Array} slots
 * @param {Float32Array | Float64Array} values
 * @param {number} start
 * @param {number} end
 * @param {number} times
 */
function addEntries(sums, slots, values, start, end, times) {
  for (let at = start | 0; at < end; at++) sums[slots[at]] += times * values[at];
}

/**
 * Add a multiple of one row of a dense table.
 * @type {(out: Float64Array, table: Float64Array, row: number, times: number, width?: number) => void}
 */
export function addRow(out, table, row, times, width = out.length) {
  for (let k = 0; k < width; k++) out[k] += times * table[row * width + k];
}

/**
 * The view "time" reads a date as days since 1970.
 * @type {(row: Row, column: string, view: string) => number}
 */
export const numberIn = (row, column, view) => (view ? row.cell(column) / DAY : row.cell(column));

/**
 * @param {{columns: string[], view: string, isVector: boolean, isCounts: boolean}} source
 * @returns {Numbers}
 */
export function numbers({ columns, view, isVector, isCounts }) {
  return (row) => {
    /** @type {Float64Array | number[]} */
    let values = row.matrix ?? [];
    if (columns.length)
      values = isVector ? row.cell(columns[0]) : columns.map((name) => numberIn(row, name, view));
    const negative = isCounts ? values.findIndex((value) => value < 0) : -1;
    if (negative >= 0) {
      throw row.error(columns[negative] ?? String(negative), values[negative], "is negative. Give a count.");
    }
    if (isVector && values.some(Number.isNaN) && !values.every(Number.isNaN)) {
      throw new Error(`Row ${row.index} has a gap in its vector. Give finite numbers.`);
    }
    return values;
  };
}

/**
 * @param {{column: string, view: string, edges: Float64Array}} bins
 * @returns {Cells}
 */
export function bins({ column, view, edges }) {
  return {
    size: edges.length + 2,
    of(row) {
      const value = numberIn(row, column, view);
      return Number.isNaN(value) ? edges.length + 1 : countBelow(edges, value);
    },
  };
}

/**
 * The hash of a row's category, which is 0 if it is missing.
 * @param {{column: string, exact: boolean, characters: import("./characters.js").Characters}} source
 * @returns {(row: Row) => bigint}
 */
export function category({ column, exact, characters }) {
  return (row) => {
    const value = row.cell(column);
    try {
      return hashOfString(characters.category(spelled(value) ?? "", exact));
    } catch (problem) {
      throw row.error(column, value, /** @type {Error} */ (problem).message);
    }
  };
}

/**
 * The same for a part of a date, given the hash of each weekday, month or hour.
 * @param {{column: string, view: string, hashes: BigUint64Array}} source
 * @returns {(row: Row) => bigint}
 */
export function datePart({ column, view, hashes }) {
  return (row) => {
    const date = new Date(Math.floor(row.cell(column) / 1000));
    if (view === "weekday") return hashes[(date.getUTCDay() + 6) % 7] ?? 0n;
    return hashes[view === "month" ? date.getUTCMonth() : date.getUTCHours()] ?? 0n;
  };
}

/**
 * @param {{source: (row: Row) => bigint, hashes: BigUint64Array, cells: Uint32Array, size: number}} categories
 * @returns {Cells}
 */
export function categories({ source, hashes, cells, size }) {
  return { size, of: (row) => cells[find(hashes, row.once(source))] ?? size - 1 };
}

/**
 * @param {{scores: Float64Array}} operation
 * @returns {Operation}
 */
export function constant({ scores }) {
  return (_, out) => (addRow(out, scores, 0, 1), false);
}

/**
 * @param {{cells: Cells[], scores: Scores, informs: Uint32Array}} operation
 * @returns {Operation}
 */
export function lookup({ cells, scores, informs }) {
  return (row, out) => {
    const at = cells.reduce((before, own) => before * own.size + own.of(row), 0);
    scores.add(at, 1);
    scores.finish(out, 1);
    return informs[at] > 0;
  };
}

/**
 * Finds a row's leaf in each tree. A tree's nodes are listed level by level.
 * @param {object} forest
 * @param {Cells[]} forest.cells
 * @param {Uint32Array} forest.isLeaf For each node.
 * @param {Uint32Array} forest.tested For each split, the column that it tests.
 * @param {Uint32Array} forest.lows For each split, the lowest cell that goes to its first child.
 * @param {Uint32Array} forest.highs For each split, the highest such cell.
 */
export function forest({ cells, isLeaf, tested, lows, highs }) {
  // Each node's place among the splits, or among the leaves.
  const places = new Uint32Array(isLeaf.length);
  /** @type {number[]} */
  const roots = [];
  for (let node = 0, leaves = 0, splits = 0; node < isLeaf.length; node++) {
    if (leaves === splits + roots.length) roots.push(node);
    places[node] = isLeaf[node] ? leaves++ : splits++;
  }
  return (/** @type {Row} */ row) => {
    const found = cells.map((own) => own.of(row));
    const leaves = roots.map((node, tree) => {
      while (!isLeaf[node]) {
        const split = places[node];
        const cell = found[tested[split]];
        node = 2 * split + tree + (cell >= lows[split] && cell <= highs[split] ? 1 : 2);
      }
      return places[node];
    });
    return { leaves, hasValues: cells.some((own, at) => found[at] < own.size - 1) };
  };
}

/**
 * @param {{forest: Forest, scores: Scores}} operation
 * @returns {Operation}
 */
export function trees({ forest, scores }) {
  return (row, out) => {
    const { leaves, hasValues } = row.once(forest);
    for (const leaf of leaves) scores.add(leaf, 1);
    scores.finish(out, 1);
    return hasValues;
  };
}

/**
 * @param {object} operation
 * @param {Numbers} operation.numbers
 * @param {Uint32Array} operation.used
 * @param {Float64Array} operation.centres
 * @param {Float64Array} operation.slopes Numbers x classes.
 * @param {Float64Array} operation.constants The same, but perhaps only for the first few numbers.
 * @param {Float64Array | null} operation.limits The lowest of each number, and then the highest.
 * @returns {Operation}
 */
export function linear({ numbers, used, centres, slopes, constants, limits }) {
  return (row, out) => {
    const values = row.once(numbers);
    let informed = false;
    for (let at = 0; at < values.length; at++) {
      if (Number.isNaN(values[at])) continue;
      const value = limits
        ? Math.min(Math.max(values[at], limits[at]), limits[values.length + at])
        : values[at];
      addRow(out, slopes, at, value - centres[at]);
      if (at * out.length < constants.length) addRow(out, constants, at, 1);
      informed ||= used[at] > 0;
    }
    return informed;
  };
}

/**
 * @param {object} operation
 * @param {Numbers} operation.numbers
 * @param {Uint32Array} operation.used
 * @param {Float64Array} operation.centres
 * @param {Float64Array} operation.slopes Numbers x classes, as are the next two.
 * @param {Float64Array} operation.offsets
 * @param {Float64Array} operation.constants
 * @param {number} operation.tails
 * @returns {Operation}
 */
export function quadratic({ numbers, used, centres, slopes, offsets, constants, tails }) {
  return (row, out) => {
    const [values, sums] = [row.once(numbers), new Float64Array(out.length)];
    let informed = false;
    for (let at = 0; at < values.length; at++) {
      if (Number.isNaN(values[at])) continue;
      for (let k = 0, cell = at * out.length; k < out.length; k++, cell++) {
        const distance = slopes[cell] * (values[at] - centres[at]) + offsets[cell];
        sums[k] +=
          constants[cell] - (tails ? 2 * tails * Math.log(Math.hypot(1, distance)) : distance * distance);
      }
      informed ||= used[at] > 0;
    }
    sums.forEach((sum, k) => (out[k] += Math.max(sum, LOWEST_SCORE)));
    return informed;
  };
}

/**
 * @param {object} operation
 * @param {Numbers} operation.numbers
 * @param {Uint32Array} operation.known The columns that have scores, in order. The last row is for all others.
 * @param {Scores} operation.scores
 * @param {Float64Array} operation.constant
 * @param {number} operation.damping
 * @param {boolean} operation.binary
 * @param {boolean} operation.zerosInform
 * @returns {Operation}
 */
export function amounts({ numbers, known, scores, constant, damping, binary, zerosInform }) {
  return (row, out) => {
    const values = row.once(numbers);
    let [informed, length] = [zerosInform, 0];
    for (let at = 0; at < values.length; at++) {
      if (!(values[at] > 0)) continue;
      const place = find(known, at);
      scores.add(place < 0 ? known.length : place, binary ? 1 : values[at]);
      informed ||= place >= 0;
      length++;
    }
    const scale = (length + 1) ** -damping;
    scores.finish(out, scale);
    addRow(out, constant, 0, scale);
    return informed;
  };
}

/**
 * Run all the operations, and say whether any found evidence.
 * @type {(operations: Operation[], row: Row, out: Float64Array) => boolean}
 */
export function addAll(operations, row, out) {
  return operations.reduce((informed, operation) => operation(row, out) || informed, false);
}

/**
 * @param {{operations: Operation[], factors: Float64Array}} operation
 * @returns {Operation}
 */
export function root({ operations, factors }) {
  return (row, out) => {
    const sums = new Float64Array(out.length);
    const informed = addAll(operations, row, sums);
    sums.forEach((sum, k) => (out[k] += factors[k] * Math.sqrt(Math.max(sum, 0))));
    return informed;
  };
}
