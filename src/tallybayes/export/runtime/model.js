// From rows to probabilities. A row is answered by the settings for its sort: known or new, and so on.

import { find } from "./arrays.js";
import { bands, hashOfNumbers, hashOfTokens, keyOfWord, sketch, wrapped } from "./hashes.js";
import { addAll, addRow, numberIn } from "./operations.js";

/**
 * @typedef {import("./rows.js").Row} Row
 * @typedef {(row: Row) => bigint} Hash
 * @typedef {(row: Row) => {tokens: string[]} | null} Tokens
 * @typedef {(row: Row, probabilities: number[]) => number[]} Corrections
 * @typedef {(row: Row) => Float64Array} Answer A score for each class.
 * @typedef {(row: Row) => {logOdds: Float64Array, cut: number}} TagsAnswer
 */

/**
 * The hash of a cell that holds numbers, which is 0 if it is missing; or that of a matrix's whole row.
 * @param {{numbers: import("./operations.js").Numbers, isCell: boolean}} source
 * @returns {Hash}
 */
export function numbersHash({ numbers, isCell }) {
  return (row) => {
    const values = row.once(numbers);
    if (!isCell) return hashOfNumbers(values);
    return Number.isNaN(values[0]) ? 0n : hashOfNumbers(values) + 1n;
  };
}

/**
 * The hash of a text's tokens, which is 0 if it is missing.
 * @param {{source: Tokens}} text
 * @returns {Hash}
 */
export function tokensHash({ source }) {
  return (row) => {
    const text = row.once(source);
    return text ? hashOfTokens(text.tokens.map(keyOfWord)) : 0n;
  };
}

/**
 * What some of a row's cells are known by.
 * @param {{cells: Hash[], factors: BigUint64Array}} identity
 * @returns {Hash}
 */
export function identity({ cells, factors }) {
  return (row) => wrapped(cells.reduce((sum, cell, at) => sum + row.once(cell) * factors[at], 0n));
}

/**
 * Whether a row's identity is among the keys, or enough bands of its text's sketch are.
 * @param {object} link
 * @param {Hash} link.identity
 * @param {Tokens | null} link.text
 * @param {BigUint64Array} link.keys
 * @param {number} link.bandSize
 * @param {number} link.enoughBands
 * @returns {(row: Row) => boolean}
 */
export function known({ identity, text, keys, bandSize, enoughBands }) {
  return (row) => {
    if (find(keys, row.once(identity)) >= 0) return true;
    const hashes = text ? bands(sketch(row.once(text)?.tokens.map(keyOfWord) ?? []), bandSize) : [];
    return hashes.filter((band) => find(keys, band) >= 0).length >= enoughBands;
  };
}

/**
 * Whether a row's time lies in the learned range.
 * @param {{column: string, view: string, first: number, last: number}} range
 * @returns {(row: Row) => boolean}
 */
export function within({ column, view, first, last }) {
  return (row) => numberIn(row, column, view) >= first && numberIn(row, column, view) <= last;
}

/**
 * @template Value
 * @param {{test: (row: Row) => boolean, passed: (row: Row) => Value, failed: (row: Row) => Value}} choice
 * @returns {(row: Row) => Value}
 */
export function choice({ test, passed, failed }) {
  return (row) => (row.once(test) ? passed(row) : failed(row));
}

/**
 * @param {object} sum
 * @param {import("./operations.js").Operation[]} sum.operations
 * @param {Float64Array} sum.base
 * @param {Float64Array | null} sum.mixing Classes x classes, by which the operations' scores are multiplied.
 * @param {Float64Array | null} sum.uninformed The scores of a row that gives no evidence.
 * @returns {Answer}
 */
export function sum({ operations, base, mixing, uninformed }) {
  return (row) => {
    const [evidence, out] = [new Float64Array(base.length), base.slice()];
    if (!addAll(operations, row, evidence) && uninformed) return uninformed.slice();
    if (mixing) evidence.forEach((score, k) => addRow(out, mixing, k, score));
    else addRow(out, evidence, 0, 1);
    return out;
  };
}

/**
 * A tag's log-odds are slope * (z + rivalry * ln(the sum of exp(z) over all tags)) + offset.
 * @param {object} tags
 * @param {import("./operations.js").Operation[]} tags.operations They add up to each z, less its bias.
 * @param {import("./operations.js").Operation[]} tags.interactions More of them, which are never evidence.
 * @param {Float64Array} tags.biases
 * @param {number} tags.rivalry
 * @param {Float64Array} tags.slopes
 * @param {Float64Array} tags.offsets
 * @param {Float64Array} tags.uninformed The log-odds for a row that gives no evidence.
 * @param {Uint32Array} tags.absent Whether each tag has no rows. It then gets `uninformed` for every row.
 * @param {number} tags.cut The probability from which a tag is given.
 * @returns {TagsAnswer}
 */
export function tags({
  operations,
  interactions,
  biases,
  rivalry,
  slopes,
  offsets,
  uninformed,
  absent,
  cut,
}) {
  return (row) => {
    const sums = biases.slice();
    if (!addAll(operations, row, sums)) return { logOdds: uninformed, cut };
    addAll(interactions, row, sums);
    const z = sums.map((own, k) => (absent[k] ? uninformed[k] : own));
    const largest = z[placeOfLargest(z)];
    const rivals =
      rivalry * (largest + Math.log(z.reduce((total, own) => total + Math.exp(own - largest), 0)));
    return { logOdds: z.map((own, k) => (absent[k] ? own : slopes[k] * (own + rivals) + offsets[k])), cut };
  };
}

/**
 * An answer, with a gain for the class of the corrected text whose sketch agrees most with the row's.
 * @param {object} near
 * @param {Answer} near.answer
 * @param {Tokens} near.text
 * @param {Uint32Array} near.sketches
 * @param {Uint32Array} near.classes
 * @param {number} near.fewestTokens
 * @param {number} near.enough How many numbers must agree.
 * @param {number} near.gain
 * @returns {Answer}
 */
export function nearCorrected({ answer, text, sketches, classes, fewestTokens, enough, gain }) {
  return (row) => {
    const own = sketch(row.once(text)?.tokens.map(keyOfWord) ?? [], fewestTokens);
    const agreeing = new Uint8Array(classes.length);
    for (let at = 0; at < classes.length; at++) {
      for (let j = 0; j < own.length; j++) if (sketches[at * own.length + j] === own[j]) agreeing[at]++;
    }
    const [scores, nearest] = [answer(row), placeOfLargest(agreeing)];
    if (agreeing[nearest] >= enough) scores[classes[nearest]] += gain;
    return scores;
  };
}

/**
 * A row that was corrected keeps the share `left` of each probability, and its own classes gain the rest.
 * @param {{identity: Hash, keys: BigUint64Array, classes: number[][], left: number}} corrections
 * @returns {Corrections}
 */
export function corrections({ identity, keys, classes, left }) {
  return (row, probabilities) => {
    const given = classes[find(keys, row.once(identity))];
    return given ? probabilities.map((p, k) => left * p + (given.includes(k) ? 1 - left : 0)) : probabilities;
  };
}

/** @param {ArrayLike<number>} values */
function placeOfLargest(values) {
  let best = 0;
  for (let at = 1; at < values.length; at++) if (values[at] > values[best]) best = at;
  return best;
}

/** @param {Float64Array} scores */
function softmax(scores) {
  const largest = scores[placeOfLargest(scores)];
  const shares = [];
  let total = 0;
  for (let k = 0; k < scores.length; k++) total += scores[k] = Math.exp(scores[k] - largest);
  for (let k = 0; k < scores.length; k++) shares.push(scores[k] / total);
  return shares;
}

/**
 * @template Value
 * @param {unknown} rows
 * @param {(given: unknown, index: number) => Value} answer
 */
function eachRow(rows, answer) {
  if (!Array.isArray(rows)) throw new TypeError("Give an array of rows. For one row, give [row].");
  return Array.from(rows, answer);
}

/**
 * @template Label
 * @param {object} model
 * @param {Label[]} model.classes
 * @param {import("./rows.js").Layout} model.layout
 * @param {Answer} model.answer
 * @param {Corrections | null} model.corrections
 */
export function classifier({ classes, layout, answer, corrections }) {
  /** @type {(given: unknown, index: number) => number[]} */
  function probabilities(given, index) {
    const row = layout(given, index);
    const counted = softmax(answer(row));
    return corrections ? corrections(row, counted) : counted;
  }
  return {
    classes: Object.freeze(classes),
    /** @type {(rows: unknown[]) => Label[]} */
    predict: (rows) => eachRow(rows, (given, index) => classes[placeOfLargest(probabilities(given, index))]),
    /** @type {(rows: unknown[]) => number[][]} */
    predictProba: (rows) => eachRow(rows, probabilities),
  };
}

/**
 * @template Label
 * @param {object} model
 * @param {Label[]} model.classes
 * @param {import("./rows.js").Layout} model.layout
 * @param {TagsAnswer} model.answer
 * @param {Corrections | null} model.corrections
 * @param {boolean} model.alwaysTags Whether every row gets its likeliest tag.
 */
export function tagger({ classes, layout, answer, corrections, alwaysTags }) {
  /** @type {(given: unknown, index: number) => {probabilities: number[], cut: number}} */
  function answered(given, index) {
    const row = layout(given, index);
    const { logOdds, cut } = answer(row);
    const counted = Array.from(logOdds, (odds) => 1 / (1 + Math.exp(-odds)));
    return { probabilities: corrections ? corrections(row, counted) : counted, cut };
  }
  /** @type {(given: unknown, index: number) => Label[]} */
  function tagsOf(given, index) {
    const { probabilities, cut } = answered(given, index);
    const likeliest = alwaysTags ? placeOfLargest(probabilities) : -1;
    return classes.filter((_, k) => probabilities[k] >= cut || k === likeliest);
  }
  return {
    classes: Object.freeze(classes),
    /** @type {(rows: unknown[]) => Label[][]} */
    predict: (rows) => eachRow(rows, tagsOf),
    /** @type {(rows: unknown[]) => number[][]} */
    predictProba: (rows) => eachRow(rows, (given, index) => answered(given, index).probabilities),
  };
}
