// Folding and splitting text by the model's own character tables, which do not change with the engine's.

import { countBelow } from "./arrays.js";

/**
 * Folded text. For each of its code units, `roles` has "w" in a word, "s" at the start of any other token,
 * "i" inside one, and " " between tokens. An apostrophe is "'", and a mark that ends a clause is ".".
 * @typedef {{text: string, roles?: string}} Folded
 * @typedef {ReturnType<typeof characters>} Characters
 */

// A character's traits are its kind, two flags, and from the ninth bit on its combining class.
const [SPACE, DROP, LETTER, MARK, SINGLE, EMOJI, FLAG] = [0, 1, 2, 3, 4, 5, 6];
const [JOINS, STOP] = [8, 16];
const [HANGUL, LEADS, VOWELS, TAILS] = [0xac00, 0x1100, 0x1161, 0x11a7];
const [N_LEADS, N_VOWELS, N_TAILS] = [19, 21, 28];
// Marks are sorted within stretches of this many.
const SEGMENT = 32;

const ASCII = /^[\0-\x7f]*$/;
const ASCII_TOKEN = /\w+(?:'\w+)*|[!-~]/g;
const TOKEN_IN_ROLES = /w+(?:'w+)*|[s'.]i*/g;
const LONE_SURROGATE = /\p{Surrogate}/gu;

/** @type {(value: number, first: number, count: number) => boolean} */
const isAmong = (value, first, count) => value >= first && value < first + count;

/**
 * @param {object} tables
 * @param {Uint32Array} tables.runs How long each run of characters with the same traits is.
 * @param {Uint32Array} tables.traits
 * @param {Uint32Array} tables.steps From each character that folding changes to the next.
 * @param {Uint32Array} tables.sizes How many characters each becomes.
 * @param {Uint32Array} tables.parts The characters that they become, one after another.
 * @param {Uint32Array} tables.compositions Pairs, each followed by the character that it makes.
 */
export function characters({ runs, traits, steps, sizes, parts, compositions }) {
  let total = 0;
  const ends = runs.map((size) => (total += size));
  /** @type {Map<number, Uint32Array>} */
  const folds = new Map();
  /** @type {Map<number, number>} */
  const wholes = new Map();

  function unpack() {
    for (let at = 0, code = 0, start = 0; at < steps.length; start += sizes[at++]) {
      folds.set((code += steps[at]), parts.subarray(start, start + sizes[at]));
    }
    for (let at = 0; at < compositions.length; at += 3) {
      wholes.set(compositions[at] * 2 ** 21 + compositions[at + 1], compositions[at + 2]);
    }
  }

  /** @param {number} code */
  const traitsOf = (code) => traits[countBelow(ends, code + 1)];
  /** @param {number} code */
  const rankOf = (code) => traitsOf(code) >> 8;

  /** @type {(first: number, second: number) => number | undefined} */
  function composed(first, second) {
    if (isAmong(first, LEADS, N_LEADS) && isAmong(second, VOWELS, N_VOWELS)) {
      return HANGUL + ((first - LEADS) * N_VOWELS + second - VOWELS) * N_TAILS;
    }
    const lacksTail =
      isAmong(first, HANGUL, N_LEADS * N_VOWELS * N_TAILS) && (first - HANGUL) % N_TAILS === 0;
    if (lacksTail && isAmong(second, TAILS + 1, N_TAILS - 1)) return first + second - TAILS;
    return wholes.get(first * 2 ** 21 + second);
  }

  /**
   * Decompose and fold each character with those that join it, put their marks in order, and compose them.
   * @param {string} text
   */
  function normalised(text) {
    /** @type {number[]} */
    const codes = [];
    /** @type {number[]} */
    let segment = [];

    function finishSegment() {
      let base = -1;
      for (const code of segment) {
        const isReached =
          base >= 0 && (base === codes.length - 1 || rankOf(codes[codes.length - 1]) < rankOf(code));
        const whole = isReached && traitsOf(code) & JOINS && composed(codes[base], code);
        if (whole) {
          codes[base] = whole;
          continue;
        }
        if (!rankOf(code)) base = codes.length;
        codes.push(code);
      }
      segment = [];
    }

    for (const character of text) {
      const code = Number(character.codePointAt(0));
      if (!(traitsOf(code) & JOINS) || segment.length >= SEGMENT) finishSegment();
      if ((traitsOf(code) & 7) === DROP) continue;
      for (const part of folds.get(code) ?? [code]) {
        let place = segment.length;
        while (place && rankOf(part) && rankOf(segment[place - 1]) > rankOf(part)) place--;
        segment.splice(place, 0, part);
      }
    }
    finishSegment();
    return codes;
  }

  /**
   * @param {string} given
   * @returns {Folded} ASCII needs no roles.
   */
  function fold(given) {
    if (ASCII.test(given)) return { text: given.toLowerCase() };
    if (!folds.size) unpack();
    let [text, roles, last] = ["", "", " "];
    /** @type {"" | "emoji" | "joiner" | "half a flag"} What the last character may be continued as. */
    let open = "";
    for (const code of normalised(given.replace(LONE_SURROGATE, "\ufffd"))) {
      const kind = traitsOf(code) & 7;
      let added = String.fromCodePoint(code);
      if (kind === LETTER || kind === SPACE) {
        [last, open] = [kind === LETTER ? "w" : " ", ""];
      } else if (kind === SINGLE) {
        [last, open] = [added === "'" ? "'" : traitsOf(code) & STOP ? "." : "s", ""];
      } else if (kind === MARK) {
        last = last === "w" || last === " " ? "w" : "i";
        if (open !== "emoji") open = "";
      } else if (kind === FLAG) {
        last = open === "half a flag" ? "i" : "s";
        open = last === "s" ? "half a flag" : "";
      } else if (kind === EMOJI) {
        if (open === "joiner") added = "\u200d" + added;
        last = open === "joiner" ? "i" : "s";
        open = "emoji";
      } else {
        // A joiner is kept only between two emoji.
        if (open === "emoji") open = "joiner";
        continue;
      }
      text += added;
      roles += last.padEnd(added.length, last === "w" ? "w" : "i");
    }
    return { text, roles };
  }

  return {
    /**
     * A category's own spelling: folded and trimmed unless it is `exact`, and "1" for "1.0".
     * @param {string} value
     * @param {boolean} exact
     */
    category(value, exact) {
      if (!exact) {
        const { text, roles } = fold(value);
        /** @param {number} at */
        const isSpace = (at) => (roles ? roles[at] === " " : text[at] <= " " || text[at] === "\x7f");
        let [start, end] = [0, text.length];
        while (end && isSpace(end - 1)) end--;
        while (start < end && isSpace(start)) start++;
        value = text.slice(start, end);
      }
      return value.replace(/^(-?\d+)\.0+$/, "$1");
    },

    /**
     * The folded text and its tokens, with where each ends in it, and whether it ends a clause.
     * @param {string} given
     */
    split(given) {
      const { text, roles } = fold(given);
      const [within, pattern] = roles ? [roles, TOKEN_IN_ROLES] : [text, ASCII_TOKEN];
      /** @type {{text: string, tokens: string[], ends: number[], stops: boolean[]}} */
      const split = { text, tokens: [], ends: [], stops: [] };
      for (let found; (found = pattern.exec(within));) {
        split.tokens.push(text.slice(found.index, pattern.lastIndex));
        split.ends.push(pattern.lastIndex);
        split.stops.push("!,.:;?".includes(within[found.index]));
      }
      return split;
    },
  };
}
