// The turns that are under way in a thread: how long each has run, and its answer as it is written.

import { manage, parseMarkdown } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, memo, redraw } from "../lib/frame.js";
import { bike } from "../lib/icons.js";
import { listeners } from "../lib/live.js";
import { avatar, badge, button, failure, said } from "../lib/parts.js";
import { prose } from "../lib/prose.js";
import { Query, action, bedos, look, on } from "../lib/query.js";
import { stopwatch } from "../lib/time.js";
import { output } from "./output.js";
import { fold, hasEnded, startOf } from "./task-card.js";

/**
 * `since` is when its first words came. `message` has taken its place, and may not be shown yet.
 * @typedef {{ thread: string, author: string, text: string, since: Stamp, message?: string }} Draft
 */

/** A longer answer shows its start until it is whole. */
const MAX_DRAFT = 32 << 10;
/** By the turn's task. The node stores no pieces, so they are gathered whichever view is open. @type {Map<string, Draft>} */
const drafts = new Map();
const MAX_DRAFTS = 64;

listeners.add((news) => {
  if (news.event === "reply") {
    const { task, thread, author, text } = news.reply;
    // A Bedo takes one turn at a time in a thread.
    for (const [id, old] of drafts) {
      if (id !== task && ((old.thread === thread && old.author === author) || drafts.size > MAX_DRAFTS))
        drafts.delete(id);
    }
    const old = drafts.get(task);
    const before = old && !old.message ? old.text : "";
    drafts.set(task, {
      thread,
      author,
      text: (before + text).slice(0, MAX_DRAFT),
      since: old?.since ?? new Date().toISOString(),
    });
    if (!old || old.message) redraw();
  } else if (news.event === "message" && news.message.kind === "text") {
    const { id, thread, author } = news.message;
    for (const draft of drafts.values()) if (draft.thread === thread && draft.author === author) draft.message = id;
  } else if (news.event === "task" && hasEnded(news.task.state)) drafts.delete(news.task.id);
  else if (news.event === "down") drafts.clear();
});

/** @param {string} task */
function draftText(task) {
  const parse = () => parseMarkdown([drafts.get(task)?.text ?? ""]);
  const { data } = keep(
    `draft ${task}`,
    () => new Query(parse, { when: (news) => news.event === "reply" && news.reply.task === task }),
  );
  return memo(`draft view ${task}`, [data], () => data && prose(data[0]));
}

/**
 * Only the two machines of a task know when it started. The others count from its first words.
 * @param {{ id: string, author: string, thread: string, task?: Task, since?: Stamp, isWriting: boolean }} turn
 */
function turnRow({ id, author, thread, task, since, isWriting }) {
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
      isWriting && draftText(id),
      task && isRunning && fold(`turn ${id}`, "Output", false, () => output(task)),
      failure(stopping.error),
    ),
  );
}

/**
 * @param {Thread} thread
 * @param {Placed[]} shown
 */
export function turnRows(thread, shown) {
  const open = look("tasks", { last: 0 }, { when: on("task", "machine") }).data?.tasks ?? [];
  const isTurn = (/** @type {Task} */ task) => task.thread === thread.id && task.bedo && !task.joined;
  const isWriting = (/** @type {Draft | undefined} */ draft) =>
    draft !== undefined && !shown.some(({ id }) => id === draft.message);
  // A handoff that has not started says so on its own card.
  const tasks = open.filter(isTurn).filter((task) => task.kind !== "handoff" || task.state === "running");
  const known = tasks.map((task) => ({
    id: task.id,
    author: task.bedo ?? "",
    task,
    since: startOf(task),
    isWriting: isWriting(drafts.get(task.id)),
  }));
  const overheard = [...drafts]
    .filter(([id, draft]) => draft.thread === thread.id && !draft.message && !open.some((task) => task.id === id))
    .filter(([, draft]) => bedos().some((bedo) => bedo.handle === draft.author && bedo.working))
    .map(([id, { author, since }]) => ({ id, author, since, isWriting: true }));
  return [...known, ...overheard].map((turn) => turnRow({ ...turn, thread: thread.id }));
}
