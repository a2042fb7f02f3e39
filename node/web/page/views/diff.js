// What a task changed, file by file.

import { h } from "../lib/dom.js";
import { memo } from "../lib/frame.js";
import { loaded, note, spelledOut } from "../lib/parts.js";
import { codeBlock } from "../lib/prose.js";
import { look } from "../lib/query.js";

const MAX_LINES = 5000;
/** @type {Record<string, string>} */
const LINE_TAGS = { "+": "ins", "-": "del", "@": "span.hunk" };

/** One file's part of a patch, less its first words. @param {string} part */
function file(part) {
  const [names, ...lines] = spelledOut(part.replaceAll("\r\n", "\n")).trimEnd().split("\n");
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const [head, body] = firstHunk < 0 ? [lines, []] : [lines.slice(0, firstHunk), lines.slice(firstHunk)];
  const events = head.filter((line) => !/^(index|---|\+\+\+|similarity) /.test(line));
  // The line is `a/OLD b/NEW`, and the two are the same but for a rename, which `events` spells out.
  const renamed = head.find((line) => line.startsWith("rename to "))?.slice("rename to ".length);
  const path = renamed ?? names.slice((names.length + 1) / 2).replace("b/", "");
  return h(
    "div.code.patch",
    null,
    h("div.code-head", null, h("strong", null, path), h("span", null, events.join(", "))),
    body.length > 0 &&
      h(
        "pre",
        { tabindex: 0 },
        h(
          "code",
          null,
          body.map((line) => h(LINE_TAGS[line[0]] ?? "span", null, `${line}\n`)),
        ),
      ),
  );
}

/**
 * @param {string} task
 * @param {string[]} commands
 */
export function diff(task, commands) {
  const files = (/** @type {{ patch: string, clipped: boolean }} */ { patch, clipped }) =>
    memo(`diff ${task}`, [patch], () => {
      const shown = patch.split("\n", MAX_LINES).join("\n");
      const isCut = clipped || shown.length < patch.length;
      return [
        `\n${shown}`.split("\ndiff --git ").slice(1).map(file),
        isCut && note("this is only the start. The first command below shows all of it."),
      ];
    });
  return [loaded(look("task.diff", task), files), codeBlock(commands.join("\n"), "To review it, and to take it in")];
}
