// A session: every turn that one Bedo has taken in one thread.

import { h } from "../lib/dom.js";
import { badge, empty, loaded, note, page, plural } from "../lib/parts.js";
import { bedos, look, openTasks } from "../lib/query.js";
import { param, to } from "../lib/router.js";
import { whole } from "../lib/time.js";
import { threadTitle } from "./names.js";
import { sandboxWords, unguardedWarning } from "./sandbox.js";
import { foldedTurn, turnsIn } from "./steps.js";
import { taskOf } from "./task-card.js";
/** @import { Thread, Turn } from "../types.js" */

/** How many of the latest turns start unfolded. Each costs a question to the Bedo's machine. */
const UNFOLDED = 3;
/** The node lists no more turns of a thread than this. */
const LISTED = 200;

/**
 * Whether the Bedo is taking this very turn, and not one in another thread.
 * @param {string} handle
 * @param {string} task
 */
export function isTaking(handle, task) {
  const bedo = bedos().find((it) => it.handle === handle);
  if (!bedo || bedo.turns) return Boolean(bedo?.turns?.includes(task));
  // Release 0.1.0 says only that the Bedo works, so the turn must also be a task here that has not ended.
  return bedo.working && openTasks().some(({ id }) => id === task);
}

/** @param {Turn} turn */
export const isUnderWay = (turn) => !turn.ended && isTaking(turn.bedo, turn.task);

/** Only the two machines of a turn's task know this. @param {Turn} turn */
function sandboxOf(turn) {
  const task = taskOf(turn.task).data;
  if (!task?.sandbox) return null;
  const warning = unguardedWarning(task);
  return warning ? note(warning) : h("p.aside", null, sandboxWords(task));
}

/** @param {Thread} thread @param {string} handle */
function turnList(thread, handle) {
  return loaded(turnsIn(thread.id), ({ turns }) => {
    const own = turns.filter(({ bedo }) => !handle || bedo === handle);
    if (!own.length) return empty("tasks", "No turns", "This machine has no steps of that Bedo in this thread.");
    const panel = (/** @type {Turn} */ turn, /** @type {number} */ at) =>
      h(
        "article.panel.card",
        { key: turn.task, "aria-label": `Turn ${at + 1}` },
        h(
          "header",
          null,
          h("p.grow", null, h("strong", null, `Turn ${at + 1}`), !handle && ` of ${turn.bedo}`),
          !turn.ended && badge(isUnderWay(turn) ? "under way" : "end not known"),
          h("time.aside", { datetime: turn.started }, whole(turn.started)),
        ),
        foldedTurn(turn, {
          isLive: isUnderWay(turn),
          isOpen: at >= own.length - UNFOLDED,
          isShownIfEmpty: true,
          more: () => sandboxOf(turn),
        }),
      );
    return [
      turns.length >= LISTED && h("p.aside", null, `Only the thread's last ${plural(LISTED, "turn")} are listed.`),
      own.map(panel),
    ];
  });
}

/** @param {string} name The thread. */
export function sessionPage(name) {
  const [query, handle] = [look("thread.show", name), param("bedo")];
  const lead = query.data && [
    "Its turns in ",
    h("a", { href: to.thread(name) }, threadTitle(query.data)),
    ", oldest first.",
  ];
  return page(
    { title: handle ? `Session of ${handle}` : "Session", lead },
    loaded(query, (thread) => turnList(thread, handle)),
  );
}
