// A task that only the person's other machines hold, as one that a notification leads to often is.

import { h } from "../lib/dom.js";
import { badge, empty, listed, note, page, section, short } from "../lib/parts.js";
import { look, machines, on, ownPerson } from "../lib/query.js";
import { param } from "../lib/router.js";
import { settled } from "../lib/terminal.js";
import { threadLink } from "./names.js";
import { titleOf } from "./task-card.js";
/** @import { Task } from "../types.js" */

/** @param {string} id */
export function distantTaskPage(id) {
  const own = machines().filter(({ local, person }) => !local && person === ownPerson());
  const ask = (/** @type {string} */ machine) =>
    look("machine.call", { machine, op: "task.show", args: id }, { when: on("machine"), every: 15_000 });
  const answers = own.filter(({ online }) => online).map(({ name }) => ask(name));
  const task = /** @type {Task | undefined} */ (answers.find(({ data }) => data)?.data);
  const link = threadLink(task?.thread ?? param("thread"));
  const thread = link && h("p", null, "See its thread: ", link);
  if (!task) {
    const title = `Task ${short(id)}`;
    if (answers.some(({ error }) => !error)) return page({ title }, h("p.aside", null, "Asking your other machines…"));
    const away = own.filter(({ online }) => !online).map(({ name }) => name);
    const advice = "Only the machine that asked for a task and the one that ran it hold it.";
    const offline = away.length > 0 && h("p", null, `Offline now: ${listed(away)}.`);
    return page({ title }, empty("tasks", "That task cannot be shown here", advice, [offline, thread]));
  }
  const { kind, origin, machine, state, error, answer, output } = task;
  const lead = [`Task ${short(id)} · ${kind}, asked by ${origin}`, machine && ` of ${machine}`, badge(state)];
  return page(
    { title: titleOf(task), lead },
    error && note(error, "bad"),
    answer && section("Answer", h("div.panel.charter", null, answer)),
    output && section("The end of its output", h("pre.output", { tabindex: 0 }, settled(output))),
    thread,
  );
}
