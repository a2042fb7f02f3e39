// What this machine has asked of another and is still waiting for, such as a recruit or a stop.

import { h } from "../lib/dom.js";
import { note } from "../lib/parts.js";
import { machines, openTasks, ownName } from "../lib/query.js";
import { to } from "../lib/router.js";
import { titleOf } from "./task-card.js";
/** @import { Task } from "../types.js" */

/**
 * Most requests end at once, so only those are shown that wait for a machine or a card.
 * @param {(task: Task) => boolean} fits
 */
export function waitingRequests(fits) {
  const away = machines().flatMap(({ name, online }) => (online ? [] : [name]));
  const waits = (/** @type {Task} */ { kind, origin, machine, state, out_of_reach }) =>
    kind === "configure" &&
    origin === ownName() &&
    (state === "waiting" || out_of_reach || away.includes(machine ?? ""));
  const row = (/** @type {Task} */ task) =>
    note([
      task.state === "waiting" ? `Waiting for a card on ${task.machine}: ` : `Waiting for ${task.machine}: `,
      h("a", { href: to.task(task.id) }, titleOf(task)),
    ]);
  return openTasks().filter(waits).filter(fits).map(row);
}
