// What a task or a workspace changed, as the node reports it.

import { h } from "../lib/dom.js";
import { memo } from "../lib/frame.js";
import { loaded, note, short } from "../lib/parts.js";
import { look } from "../lib/query.js";
import { patchView } from "./patch.js";
/** @import { Diff } from "../types.js" */
/** @import { Query } from "../lib/query.js" */

const MAX_LINES = 5000;

/**
 * @param {string} key
 * @param {Query<Diff>} query
 * @param {string} command It prints more of a diff that is too long for the page.
 */
export function diff(key, query, command) {
  return loaded(query, ({ patch, clipped }) => {
    if (!patch.trim()) return h("p.aside", null, "Nothing has changed.");
    const shown = memo(`start of ${key}`, [patch], () => patch.split("\n", MAX_LINES).join("\n"));
    const more = shown.length < patch.length ? ` \`${command}\` shows more.` : "";
    return [patchView(key, shown), (clipped || more) && note(`this is only the start of the diff.${more}`)];
  });
}

/** @param {string} task */
export function taskDiff(task) {
  const query = look("task.diff", task);
  // The task may not have ended here yet, or its machine may be away.
  query.freshness.when = (news) => Boolean(query.error) && (news.event === "task" || news.event === "machine");
  return diff(task, query, `bedo task diff ${short(task)}`);
}
