// The turns that are under way in a thread: how long each has run, its answer as it is written, and its steps.

import { call, manage, parseMarkdown } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fold } from "../lib/fold.js";
import { keep, memo } from "../lib/frame.js";
import { bike } from "../lib/icons.js";
import { avatar, badge, button, failure, said } from "../lib/parts.js";
import { prose } from "../lib/prose.js";
import { Query, action, bedos, openTasks, waitingCards } from "../lib/query.js";
import { stopwatch } from "../lib/time.js";
import { output } from "./output.js";
import { sandboxWords, unguardedNote } from "./sandbox.js";
import { isTaking, isUnderWay } from "./session.js";
import { foldedTurn, listenToSteps, turnsIn } from "./steps.js";
import { startOf, stateOf, taskOf } from "./task-card.js";
/** @import { Placed, Stamp, Task, Thread, Turn } from "../types.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Prose } from "../lib/api.js" */

/**
 * The replies that are being written, parsed before they are shown.
 * @param {string} name
 * @param {string} thread
 */
function draftsIn(name, thread) {
  const load = async () => {
    const drafts = await call("thread.writing", name);
    const trees = await parseMarkdown(drafts.map(({ text }) => text));
    return drafts.map((draft, at) => ({ ...draft, tree: trees[at] }));
  };
  const when = (/** @type {News} */ news) =>
    (news.event === "reply" && news.reply.thread === thread) ||
    (news.event === "message" && news.message.thread === thread);
  return keep(`drafts ${thread}`, () => new Query(load, { when })).data ?? [];
}

/**
 * Whether a card holds up the Bedo's turn. A turn goes on while a question or a commit waits.
 * @param {string} author
 * @param {string} thread
 */
const isHeld = (author, thread) =>
  waitingCards().some(
    (card) => card.bedo === author && card.thread === thread && card.kind !== "question" && card.kind !== "commit",
  );

/**
 * Only the two machines of a task hold it. The others know a turn by its steps, or else by its first words.
 * @param {{ id: string, author: string, thread: string, task?: Task, turn?: Turn, draft?: { since: Stamp, tree: Prose[] } }} known
 */
function turnRow({ id, author, thread, task, turn, draft }) {
  const bedo = bedos().find(({ handle }) => handle === author);
  const stopping = action(`stop ${id}`);
  const start = (task && startOf(task)) ?? turn?.started;
  const [since, tree] = [start ?? draft?.since, draft?.tree];
  const reported = (task && stateOf(task)) ?? (bedo?.working ? "running" : "waiting");
  const phase = reported === "running" && isHeld(author, thread) ? "waiting" : reported;
  const state =
    phase === "running"
      ? h(
          "span.working",
          null,
          bike(),
          since && h("span", { "aria-hidden": "true" }, !start && "at least ", stopwatch(since)),
        )
      : badge(phase);
  listenToSteps(id);
  const stop =
    bedo &&
    button("Stop", stopping, () => manage(bedo.machine, { stop_turns: [bedo.id, thread] }), { class: "quiet small" });
  return h(
    "div.message.turn",
    { key: `turn ${id}` },
    avatar(author, bedo),
    h(
      "div.said",
      null,
      h(
        "div.byline",
        null,
        h("strong", null, author),
        state,
        task?.sandbox && h("span", null, sandboxWords(task)),
        bedo?.online && stop,
      ),
      task?.note && (!task.card || task.cancelling) && h("p.aside", null, said(task.note)),
      unguardedNote(task),
      tree && memo(`draft ${id}`, [tree], () => prose(tree)),
      turn && foldedTurn(turn, { isLive: true }),
      task?.state === "running" && !turn?.actions && fold(`turn ${id}`, "Output", false, () => output(task)),
      failure(stopping.error),
    ),
  );
}

/**
 * @param {string} name
 * @param {Thread} thread
 * @param {Placed[]} shown
 */
export function turnRows(name, thread, shown) {
  const open = openTasks();
  const isTurn = (/** @type {Task} */ task) => task.thread === thread.id && task.bedo && !task.joined;
  // A draft stays until the message that takes its place is on the page.
  const drafts = draftsIn(name, thread.id).filter((draft) => !shown.some(({ id }) => id === draft.message));
  const turns = turnsIn(thread.id).data?.turns ?? [];
  /** Each turn's Bedo, by its task. @type {Map<string, string>} */
  const authors = new Map();
  // A handoff that has not started says so on its own card.
  for (const task of open.filter(isTurn))
    if (task.kind !== "handoff" || startOf(task)) authors.set(task.id, task.bedo ?? "");
  const isElsewhere = (/** @type {string} */ id) =>
    !open.some((task) => task.id === id) && !shown.some((message) => message.turn?.task === id);
  for (const turn of turns.filter(isUnderWay)) {
    const isLatest = turn === turns.findLast(({ bedo }) => bedo === turn.bedo);
    if (isLatest && isElsewhere(turn.task)) authors.set(turn.task, turn.bedo);
  }
  for (const { task, author, message } of drafts) {
    if (!message && isElsewhere(task) && isTaking(author, task)) authors.set(task, author);
  }
  const rows = [...authors].map(([id, author]) =>
    turnRow({
      id,
      author,
      thread: thread.id,
      task: open.find((task) => task.id === id),
      turn: turns.find(({ task }) => task === id),
      draft: drafts.find(({ task }) => task === id),
    }),
  );
  // The warning would be the same for every turn, so it stays only for the latest.
  const latest = turns.at(-1);
  const warning = latest && !authors.has(latest.task) && unguardedNote(taskOf(latest.task).data);
  return [rows, warning && h("div.unguarded", null, warning)];
}
