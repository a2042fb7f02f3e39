// The turns that are under way in a thread: how long each has run, and its answer as it is written.

import { call, manage, parseMarkdown } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, memo } from "../lib/frame.js";
import { bike } from "../lib/icons.js";
import { avatar, badge, button, failure, said } from "../lib/parts.js";
import { prose } from "../lib/prose.js";
import { Query, action, bedos, look, on } from "../lib/query.js";
import { stopwatch } from "../lib/time.js";
import { output } from "./output.js";
import { fold, startOf } from "./task-card.js";
/** @import { Placed, Stamp, Task, Thread } from "../types.js" */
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
 * Only the two machines of a task know when it started. The others count from its first words.
 * @param {{ id: string, author: string, thread: string, task?: Task, since?: Stamp, tree?: Prose[] }} turn
 */
function turnRow({ id, author, thread, task, since, tree }) {
  const bedo = bedos().find(({ handle }) => handle === author);
  const stopping = action(`stop ${id}`);
  const isRunning = !task || task.state === "running";
  const state = isRunning
    ? h(
        "span.working",
        null,
        bike(),
        since && h("span", { "aria-hidden": "true" }, !task && "at least ", stopwatch(since)),
      )
    : badge(task.state);
  const stop =
    bedo &&
    button("Stop", stopping, () => manage(bedo.machine, { stop_turns: [bedo.id, thread] }), { class: "quiet small" });
  return h(
    "div.message.turn",
    { key: `turn ${id}` },
    avatar(author, bedo?.icon),
    h(
      "div.said",
      null,
      h("div.byline", null, h("strong", null, author), state, bedo?.online && stop),
      task?.note && !task.card && h("p.aside", null, said(task.note)),
      tree && memo(`draft ${id}`, [tree], () => prose(tree)),
      task && isRunning && fold(`turn ${id}`, "Output", false, () => output(task)),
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
  const open = look("tasks", { last: 0 }, { when: on("task", "machine") }).data?.tasks ?? [];
  const isTurn = (/** @type {Task} */ task) => task.thread === thread.id && task.bedo && !task.joined;
  // A draft stays until the message that takes its place is on the page.
  const drafts = draftsIn(name, thread.id).filter((draft) => !shown.some(({ id }) => id === draft.message));
  // A handoff that has not started says so on its own card.
  const tasks = open.filter(isTurn).filter((task) => task.kind !== "handoff" || task.state === "running");
  const known = tasks.map((task) => ({
    id: task.id,
    author: task.bedo ?? "",
    task,
    since: startOf(task),
    tree: drafts.find((draft) => draft.task === task.id)?.tree,
  }));
  const overheard = drafts
    .filter((draft) => !draft.message && !open.some((task) => task.id === draft.task))
    .filter((draft) => bedos().some((bedo) => bedo.handle === draft.author && bedo.working))
    .map(({ task, author, since, tree }) => ({ id: task, author, since, tree }));
  return [...known, ...overheard].map((turn) => turnRow({ ...turn, thread: thread.id }));
}
