// The tasks that this machine asked for or ran, and one of them at length.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { badge, empty, loaded, page, section, short } from "../lib/parts.js";
import { cards, look, on } from "../lib/query.js";
import { to } from "../lib/router.js";
import { ago, whole } from "../lib/time.js";
import { approvalCard } from "./cards.js";
import { unguardedBadge } from "./sandbox.js";
import { hasEnded, runtime, startOf, taskCard, taskOf } from "./task-card.js";
/** @import { Task } from "../types.js" */

const RECENT = 50;

/** @param {Task} task */
const summary = ({ kind, summary }) => h(kind === "exec" ? "span.command" : "span", null, summary);

/** @param {Task} task @param {import("../lib/dom.js").Child} about */
export function taskRow(task, about) {
  return h(
    "li",
    { key: task.id },
    h("div.grow", null, h("a.cover", { href: to.task(task.id) }, summary(task)), h("p.aside", null, about)),
    startOf(task) && h("span.aside.lasted", null, runtime(task)),
    unguardedBadge(task),
    badge(task.state),
  );
}

/** @param {Task} task */
function row(task) {
  const first = task.history.at(0);
  const route = `${task.kind} · ${task.origin} → ${task.bedo ?? task.machine ?? "any match"}`;
  return taskRow(task, [route, first && [" · ", ago(first.at)]]);
}

export function tasksPage() {
  const handOff = h("a.button.primary", { href: "/handoff" }, icon("handoff"), "Hand off work");
  const lists = (/** @type {{ tasks: Task[] }} */ { tasks }) => {
    /** @param {string} title @param {boolean} ended */
    const list = (title, ended) => {
      const some = tasks.filter((task) => hasEnded(task.state) === ended).reverse();
      return some.length > 0 && section(title, h("ul.panel.rows", null, some.map(row)));
    };
    if (!tasks.length)
      return empty("tasks", "No tasks yet", "Hand work to a Bedo, or run a command anywhere with `bedo exec`.");
    return [list("Under way", false), list("Ended", true)];
  };
  return page(
    { title: "Tasks", lead: "What this machine asked for, and what it was asked to do.", actions: handOff },
    loaded(look("tasks", { last: RECENT }, { when: on("task") }), lists),
  );
}

/** @param {string} id */
export function taskPage(id) {
  const query = taskOf(id);
  const details = (/** @type {Task} */ task) => {
    const card = cards().data?.cards.find((it) => it.id === task.card && it.state === "waiting");
    const step = (/** @type {Task["history"][number]} */ { state, at, machine }) =>
      h("li", null, h("span.grow", null, badge(state), ` on ${machine}`), h("time.aside", { datetime: at }, whole(at)));
    return [
      card && approvalCard(card),
      taskCard(task, summary(task), { isAlone: true }),
      section("History", h("ol.panel.rows.history", null, task.history.map(step))),
    ];
  };
  const lead = query.data && `${query.data.kind}, asked by ${query.data.origin}`;
  return page({ title: `Task ${short(id)}`, lead }, loaded(query, details));
}
