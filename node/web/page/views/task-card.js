// A task as a card: its state, its output as it comes, and what it brought back.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fold } from "../lib/fold.js";
import { bike, icon } from "../lib/icons.js";
import { badge, button, failure, note, plural, said, short } from "../lib/parts.js";
import { codeBlock } from "../lib/prose.js";
import { action, look, ownName } from "../lib/query.js";
import { go, to } from "../lib/router.js";
import { lasted, stopwatch } from "../lib/time.js";
import { taskDiff } from "./diff.js";
import { threadLink } from "./names.js";
import { output } from "./output.js";
import { changedWords } from "./patch.js";
import { sandboxWords } from "./sandbox.js";
import { foldedTurn, turnsIn } from "./steps.js";
/** @import { Placed, State, Task } from "../types.js" */
/** @import { Child } from "../lib/dom.js" */

/** @param {State} state */
export const hasEnded = (state) => !["queued", "sent", "delivered", "running", "waiting"].includes(state);

/** @param {Task} task */
export const startOf = (task) => task.history.find((step) => step.state === "running")?.at;

/** @param {string} id */
export const taskOf = (id) =>
  look("task.show", id, { when: (news) => news.event === "task" && news.task.id.startsWith(id) });

/** How long it has run, or ran. @param {Task} task */
export function runtime(task) {
  const [start, last] = [startOf(task), task.history.at(-1)];
  if (!start || !last) return null;
  return hasEnded(task.state) ? lasted(Date.parse(last.at) - Date.parse(start)) : stopwatch(start);
}

/**
 * The task's own turn, and a link to all turns that its Bedo has taken in the thread.
 * @param {{ id: string, bedo?: string | null, thread?: string | null, joined?: string | null }} task
 */
function sessionOf({ id, bedo, thread, joined }) {
  const turns = thread ? (turnsIn(thread).data?.turns ?? []) : [];
  const turn = turns.find(({ task }) => task === (joined ?? id));
  const handle = turn?.bedo ?? turns.find((it) => it.bedo === bedo)?.bedo;
  return { turn, link: thread && handle && h("a.button.small", { href: to.session(thread, handle) }, "Whole session") };
}

/** @param {Task} task */
function controls(task) {
  const acting = action(`task ${task.id}`);
  const retry = async () => go(to.task(await call("task.retry", task.id)));
  const mayRetry = task.state !== "completed" && task.origin === ownName() && ["exec", "handoff"].includes(task.kind);
  const control = !hasEnded(task.state)
    ? button("Cancel", acting, () => call("task.cancel", task.id), { class: "small" })
    : mayRetry && button("Retry", acting, retry, { class: "small" });
  return { control, error: failure(acting.error) };
}

/**
 * @param {Task} task
 * @param {Child} title
 * @param {{ isAlone?: boolean, within?: string }} place
 */
export function taskCard(task, title, { isAlone = false, within }) {
  const { id, state, changes } = task;
  const { control, error } = controls(task);
  const thread = task.thread !== within && threadLink(task.thread);
  const where = [
    task.bedo ?? task.machine,
    task.project,
    task.loadout,
    sandboxWords(task),
    task.exit_code ? `exit ${task.exit_code}` : null,
  ]
    .filter(Boolean)
    .join(" · ");
  const { turn, link } = task.bedo ? sessionOf(task) : {};
  // In the task's own thread, the steps are under the turn's last message.
  const steps =
    turn &&
    task.thread !== within &&
    foldedTurn(turn, { isLive: !hasEnded(state), isOpen: isAlone, isShownIfEmpty: isAlone, hasDiff: !changes });
  return h(
    "article.panel.card.task",
    { "aria-label": "Task" },
    h("header", null, state === "running" ? bike() : icon("tasks"), h("p.grow", null, title), badge(state)),
    h(
      "div.meta",
      null,
      h("p.aside.grow", null, where, startOf(task) && [" · ", runtime(task)], thread && [" · in ", thread]),
      link,
      control,
    ),
    error,
    task.note && !task.card && h("p.aside", null, said(task.note)),
    task.error && note(task.error, state === "cancelled" ? "plain" : "bad"),
    task.warnings.map((warning) => note(warning)),
    task.answer && (isAlone || thread) && h("div.result", { tabindex: 0 }, task.answer),
    steps,
    startOf(task) &&
      task.kind !== "configure" &&
      fold(`output ${id}`, "Output", isAlone ? !task.answer : state === "running", () => output(task)),
    changes &&
      fold(`diff ${id}`, changedWords(changes), isAlone, () => [
        taskDiff(id),
        codeBlock(changes.commands.join("\n"), "To review it, and to take it in"),
      ]),
    task.artifacts.length > 0 &&
      h(
        "p.aside",
        null,
        said(`\`bedo task fetch ${short(id)}\` saves its ${plural(task.artifacts.length, "artifact")}.`),
      ),
  );
}

/**
 * Only the machine that asked and the one that works hold the task. The thread's others have what
 * the first of them posts.
 * @param {Placed} message
 */
export function taskInThread({ task: id = "", text, state, last_line, thread }) {
  const task = taskOf(id).data;
  if (task) return taskCard(task, h("a", { href: to.task(id) }, text), { within: thread });
  return h(
    "article.panel.card.task",
    { "aria-label": "Task" },
    h("header", null, state === "running" ? bike() : icon("tasks"), h("p.grow", null, text), state && badge(state)),
    h("div.meta", null, h("p.aside.grow", null, last_line), sessionOf({ id, thread }).link),
  );
}
