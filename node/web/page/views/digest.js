// The digest: what needs a person, and what has happened while they were away.

import { h } from "../lib/dom.js";
import { empty, loaded, page, section } from "../lib/parts.js";
import { look, on } from "../lib/query.js";
import { to } from "../lib/router.js";
import { ago, whole } from "../lib/time.js";
import { approvalCard } from "./cards.js";
import { threadMark, threadTitle } from "./names.js";
import { changedWords } from "./patch.js";
import { count } from "./places.js";
import { routineList } from "./routines.js";
import { foldedTurn } from "./steps.js";
import { taskRow } from "./tasks.js";
import { period, usageTable } from "./usage.js";
/** @import { MorningDigest, Task, Thread, Turn } from "../types.js" */

/** How many tasks a section lists. Its heading gives the whole count. */
const MAX_ROWS = 50;

/** @param {Task} task */
function outcome({ bedo, machine, error, exit_code, changes, history }) {
  const end = history.at(-1);
  const result = error?.split("\n")[0] ?? (exit_code ? `exit ${exit_code}` : changes && changedWords(changes));
  return [bedo ?? machine ?? "no machine", end && [" · ", ago(end.at)], result && [" · ", result]];
}

/** @param {string} title @param {Task[]} tasks */
function taskSection(title, tasks) {
  const rows = tasks
    .slice(-MAX_ROWS)
    .reverse()
    .map((task) => taskRow(task, outcome(task)));
  return (
    tasks.length > 0 &&
    section(
      `${title} (${tasks.length})`,
      h("ul.panel.rows", null, rows),
      tasks.length > MAX_ROWS && h("p.aside", null, `These are the latest ${MAX_ROWS}.`),
    )
  );
}

/** @param {Thread} thread */
const threadRow = (thread) =>
  h(
    "li",
    { key: thread.id },
    threadMark(thread),
    h("div.grow", null, h("a.cover", { href: to.thread(thread.id) }, threadTitle(thread))),
    count(thread.unread, "unread"),
  );

/** @param {Turn} turn */
const turnRow = (turn) =>
  h(
    "li",
    { key: turn.task },
    h("div.grow", null, turn.bedo, " · ", ago(turn.started), foldedTurn(turn, { hasDiff: false })),
  );

/** @param {MorningDigest} digest */
const caveat = ({ out_of_reach }) =>
  out_of_reach.length > 0 &&
  h("p.aside", null, `Out of reach, so their latest news may be missing: ${out_of_reach.join(", ")}`);

/** @param {MorningDigest} digest */
function sections({ since, cards, tasks, turns, threads, routines }) {
  if ([cards, tasks, turns, threads, routines].every((list) => !list.length)) {
    const advice = `No card waits, nothing is unread, and this machine knows of no work since ${whole(since)}.`;
    return empty("digest", "Nothing needs you", advice);
  }
  return [
    cards.length > 0 &&
      section(
        `Cards that wait (${cards.length})`,
        cards.map((card) => approvalCard(card)),
      ),
    taskSection(
      "Did not complete",
      tasks.filter(({ state }) => state !== "completed"),
    ),
    turns.length > 0 &&
      section(
        `Turns with failed steps (${turns.length})`,
        h("ul.panel.rows", null, turns.slice(-MAX_ROWS).reverse().map(turnRow)),
      ),
    taskSection(
      "Finished",
      tasks.filter(({ state }) => state === "completed"),
    ),
    threads.length > 0 &&
      section(`Unread threads (${threads.length})`, h("ul.panel.rows", null, threads.map(threadRow))),
    routines.length > 0 && section(`Routine runs (${routines.length})`, routineList(routines, { namesBedo: true })),
  ];
}

export function digestPage() {
  const { since, control } = period();
  const digest = look(
    "digest",
    { since },
    { when: on("card", "task", "message", "machine"), every: 15_000, pause: 500 },
  );
  return page(
    {
      title: "Digest",
      lead: "What needs you, and what has happened.",
      actions: control,
    },
    loaded(digest, (data) => [sections(data), caveat(data), section("Usage", usageTable(since))]),
  );
}
