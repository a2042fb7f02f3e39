// What a task or a workspace changed, as the node reports it.

import { h } from "../lib/dom.js";
import { loaded, note } from "../lib/parts.js";
import { look } from "../lib/query.js";
import { patchView } from "./patch.js";
/** @import { Diff } from "../types.js" */
/** @import { Query } from "../lib/query.js" */

/**
 * @param {string} key
 * @param {Query<Diff>} query
 */
export function diff(key, query) {
  return loaded(query, ({ patch, clipped }) => {
    if (!patch.trim()) return h("p.aside", null, "Nothing has changed.");
    return [patchView(key, patch), clipped && note("the diff is over 1 MiB, so parts of it are left out.")];
  });
}

/** @param {string} task */
export function taskDiff(task) {
  const query = look("task.diff", task);
  // The task may not have ended here yet, or its machine may be away.
  query.freshness.when = (news) => Boolean(query.error) && (news.event === "task" || news.event === "machine");
  return diff(task, query);
}
