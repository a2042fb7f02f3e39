// The tasks that this machine asked for or ran, and one of them at length.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { badge, empty, loaded, page, section, short } from "../lib/parts.js";
import { cards, look, on } from "../lib/query.js";
import { address, param, to } from "../lib/router.js";
import { ago, whole } from "../lib/time.js";
import { approvalCard } from "./cards.js";
import { distantTaskPage } from "./distant-task.js";
import { unguardedBadge } from "./sandbox.js";
import { hasEnded, runtime, startOf, stateOf, taskCard, taskOf, titleOf } from "./task-card.js";
/** @import { Task } from "../types.js" */

const PAGE = 50;
/** The node is asked for all tasks up to the page, so that is bounded. */
const MAX_PAGES = 200;

/** @param {Task} task */
const summary = (task) => h(task.kind === "exec" ? "span.command" : "span", null, titleOf(task));

/** @param {Task} task @param {import("../lib/dom.js").Child} about */
export function taskRow(task, about) {
  return h(
    "li",
    { key: task.id },
    h("div.grow", null, h("a.cover", { href: to.task(task.id) }, summary(task)), h("p.aside", null, about)),
    startOf(task) && h("span.aside.lasted", null, runtime(task)),
    unguardedBadge(task),
    badge(stateOf(task)),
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
  const number = Math.max(1, Math.min(Math.floor(Number(param("page"))) || 1, MAX_PAGES));
  const turnTo = (/** @type {number} */ page, /** @type {string} */ label) =>
    h("a.button", { href: address("/tasks", { page: page > 1 ? String(page) : "" }) }, label);
  const lists = (/** @type {{ tasks: Task[] }} */ { tasks }) => {
    if (!tasks.length)
      return empty("tasks", "No tasks yet", "Hand work to a Bedo, or run a command anywhere with `bedo exec`.");
    const newest = tasks.toReversed();
    const open = number === 1 ? newest.filter(({ state }) => !hasEnded(state)) : [];
    const ended = newest.slice((number - 1) * PAGE, number * PAGE).filter(({ state }) => hasEnded(state));
    const hasEarlier = newest.length > number * PAGE && number < MAX_PAGES;
    return [
      open.length > 0 && section("Under way", h("ul.panel.rows", null, open.map(row))),
      ended.length > 0 && section("Ended", h("ul.panel.rows", null, ended.map(row))),
      h(
        "div.actions",
        null,
        hasEarlier && turnTo(number + 1, "Earlier tasks"),
        number > 1 && turnTo(number - 1, "Later tasks"),
      ),
    ];
  };
  return page(
    { title: "Tasks", lead: "What this machine asked for, and what it was asked to do.", actions: handOff },
    loaded(look("tasks", { last: number * PAGE + 1 }, { when: on("task", "machine") }), lists),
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
      taskCard(task, task.bedo ? `Work for ${task.bedo}` : summary(task), { isAlone: true }),
      task.summary.trim() !== titleOf(task) && section("Request", h("div.panel.charter", null, task.summary)),
      section("History", h("ol.panel.rows.history", null, task.history.map(step))),
    ];
  };
  const { data: task, error } = query;
  if (error?.code === "NOT_FOUND") return distantTaskPage(id);
  const lead = task && `Task ${short(id)} · ${task.kind}, asked by ${task.origin}`;
  const title = task ? titleOf(task) : `Task ${short(id)}`;
  return page({ title, lead }, loaded(query, details));
}
