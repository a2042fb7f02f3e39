// A patch, file by file. It is git's, or the bare `---` and `+++` form of an agent's edit.

import { h } from "../lib/dom.js";
import { keep, memo, redraw } from "../lib/frame.js";
import { plural, spelledOut } from "../lib/parts.js";
/** @import { Statistics } from "../types.js" */

/** @typedef {{ head: string[], body: string[] }} Part */

const LONG_FILE = 500;
const START_OF_LONG_FILE = 20;
const MAX_LINES = 5000;
const HUNK = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;
/** @type {Record<string, string>} */
const LINE_TAGS = { "+": "ins", "-": "del", "@": "span.hunk" };
/** How many of a hunk's two sides a line is on, by its first character. @type {Record<string, number>} */
const SIDES = { "+": 1, "-": 1, " ": 2, "\\": 0 };

/**
 * Hunks are counted out, so that a removed line that starts with `--` cannot pass for a heading.
 * @param {string} text
 */
function split(text) {
  /** @type {Part[]} */
  const parts = [];
  let owed = 0;
  for (const line of spelledOut(text.replaceAll("\r\n", "\n")).replace(/\n+$/, "").split("\n")) {
    const part = parts.at(-1);
    if (part && owed > 0 && line[0] in SIDES) {
      owed -= SIDES[line[0]];
      part.body.push(line);
      continue;
    }
    const hunk = HUNK.exec(line);
    owed = hunk ? Number(hunk[1] ?? 1) + Number(hunk[2] ?? 1) : 0;
    const isNamed = !part || part.body.length > 0 || part.head.some((it) => it.startsWith("--- "));
    if (line.startsWith("diff --git ") || (line.startsWith("--- ") && isNamed)) parts.push({ head: [line], body: [] });
    else if (!part) parts.push({ head: [], body: [line] });
    else (hunk || part.body.length ? part.body : part.head).push(line);
  }
  return parts;
}

/** @param {string[]} head */
function pathOf(head) {
  const after = (/** @type {string} */ start) => head.find((line) => line.startsWith(start))?.slice(start.length);
  const names = after("diff --git ");
  if (!names) return after("+++ ") ?? after("--- ");
  // The line is `a/OLD b/NEW`, and the two are the same but for a rename, which has lines of its own.
  return after("rename to ") ?? names.slice((names.length + 1) / 2).replace("b/", "");
}

/** @param {number} added @param {number} removed */
const counts = (added, removed) => [h("span.added", null, `+${added}`), " ", h("span.removed", null, `−${removed}`)];

/**
 * @param {Part} part
 * @param {number} most How many of its lines to show.
 * @param {() => void} showAll
 */
function file({ head, body }, most, showAll) {
  const events = head.filter((line) => !/^(diff --git|index|---|\+\+\+|similarity) /.test(line));
  if (head[0] === "--- /dev/null") events.push("new file");
  const count = (/** @type {string} */ sign) => body.filter((line) => line[0] === sign).length;
  const lines = body.slice(0, most).map((line) => h(LINE_TAGS[line[0]] ?? "span", null, `${line}\n`));
  const isCut = body.at(-1)?.startsWith("\\ The rest");
  return h(
    "div.code.patch",
    null,
    h(
      "div.code-head",
      null,
      h("strong.grow", null, pathOf(head)),
      h("span", null, events.join(", ")),
      body.length > 0 && h("span.counts", null, isCut && "at least ", counts(count("+"), count("-"))),
    ),
    lines.length > 0 && h("pre", { tabindex: 0 }, h("code", null, lines)),
    lines.length < body.length &&
      h(
        "button.quiet.small",
        { type: "button", onclick: showAll },
        `Show ${plural(body.length - lines.length, "more line")}`,
      ),
  );
}

/**
 * Every file is listed. A long one starts folded, and so do all files past a long start.
 * @param {string} key
 * @param {string} text
 */
export function patchView(key, text) {
  const opened = keep(`opened ${key}`, () => new Set());
  return memo(`patch ${key}`, [text, opened.size], () => {
    let room = MAX_LINES;
    return split(text).map((part, at) => {
      const usual = room <= 0 ? 0 : part.body.length > LONG_FILE ? START_OF_LONG_FILE : LONG_FILE;
      room -= Math.min(usual, part.body.length);
      return file(part, opened.has(at) ? Infinity : usual, () => {
        opened.add(at);
        redraw();
      });
    });
  });
}

/** Such as `2 files changed +5 −1`. @param {Statistics} statistics */
export const changedWords = ({ files, added, removed }) => [plural(files, "file"), " changed ", counts(added, removed)];
