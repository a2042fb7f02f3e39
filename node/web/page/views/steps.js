// A turn's steps, folded to one line with its failures below, and what the turn used and changed.

import { call, parseMarkdown } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fold } from "../lib/fold.js";
import { keep, redraw } from "../lib/frame.js";
import { listeners } from "../lib/live.js";
import { loaded, note, plural } from "../lib/parts.js";
import { Query, look } from "../lib/query.js";
import { taskDiff } from "./diff.js";
import { changedWords } from "./patch.js";
import { failureRow, stepLine, stepRow } from "./step.js";
import { usageWords } from "./usage.js";
/** @import { FoldedTurn, Step } from "../types.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { News } from "../lib/live.js" */

/** Each answer holds all of a turn's steps, often from another machine, so it is not asked for at every one. */
const PAUSE_MS = 400;
/** A turn of more steps opens with only its failures unfolded. */
const BRIEF = 40;

/** The turns of a thread that have steps on this machine, oldest first. @param {string} thread Its id. */
export function turnsIn(thread) {
  const when = (/** @type {News} */ news) =>
    (news.event === "step" && news.thread === thread) ||
    (news.event === "task" && news.task.thread === thread) ||
    (news.event === "message" && news.message.thread === thread && news.message.author.startsWith("@"));
  const query = look("thread.turns", thread, { when, pause: PAUSE_MS / 2 });
  // The end of another machine's turn raises no event of its own.
  query.pollEvery(query.data?.turns.some(({ ended }) => !ended) ? 2000 : undefined);
  return query;
}

/** @param {string} task @param {boolean} isLive */
function stepList(task, isLive) {
  const load = async () => {
    const answer = await call("task.steps", { id: task, follow: false });
    const words = answer.steps.filter(({ kind, output }) => kind === "text" && output);
    const trees = await parseMarkdown(words.map(({ output }) => output ?? ""));
    const treeOf = new Map(words.map((step, at) => [step, trees[at]]));
    return { note: answer.note, steps: answer.steps.map((step) => ({ ...step, tree: treeOf.get(step) })) };
  };
  const query = keep(`steps ${task}`, () => new Query(load, { pause: PAUSE_MS }));
  query.freshness.when = (news) =>
    (news.event === "step" && news.task === task) ||
    (news.event === "task" && news.task.id === task) ||
    (news.event === "machine" && Boolean(query.error || query.data?.note));
  return loaded(query, ({ steps, note: caveat }) => [
    caveat && note(caveat),
    steps.length
      ? h(
          "ol.steps",
          { "aria-label": "Steps", "aria-live": "off" },
          steps.map((step) => stepRow(step, { task, isLive, isBrief: steps.length <= BRIEF })),
        )
      : h("p.aside", null, "No steps are recorded."),
  ]);
}

/** The steps of a turn that this page has heard start, and not end. */
class UnderWay {
  /** @type {Map<number, Step>} */
  steps = new Map();
  #task;

  /** @param {string} task */
  constructor(task) {
    this.#task = task;
    listeners.add(this.#hear);
  }

  #hear = (/** @type {News} */ news) => {
    if (news.event === "down") this.steps.clear();
    if (news.event !== "step" || news.task !== this.#task) return;
    if (news.step.state === "running") this.steps.set(news.step.number, news.step);
    else this.steps.delete(news.step.number);
    redraw();
  };

  dispose() {
    listeners.delete(this.#hear);
  }
}

/** @param {string} task */
const underWay = (task) => keep(`under way ${task}`, () => new UnderWay(task)).steps;

/** Starts to note a turn's steps, before the node lists the turn. @param {string} task */
export const listenToSteps = (task) => void underWay(task);

/**
 * @param {FoldedTurn} turn
 * @param {{ isLive?: boolean, isOpen?: boolean, isShownIfEmpty?: boolean, hasDiff?: boolean, more?: () => Child }} [options]
 *   `more` follows the steps. A turn is empty if it only spoke, and reported no usage.
 */
export function foldedTurn(
  turn,
  { isLive = false, isOpen = false, isShownIfEmpty = false, hasDiff = true, more } = {},
) {
  const { task, actions, failed, failures, changed } = turn;
  const used = usageWords(turn.usage);
  const hasSteps = Boolean(actions || used || isShownIfEmpty);
  if (!hasSteps && !changed) return null;
  const running = isLive ? [...underWay(task).values()] : [];
  const label = [
    actions ? plural(actions, "action") : "Steps",
    failed > 0 && [" · ", h("span.removed", null, `${failed} failed or denied`)],
    used && h("span.used", null, ` · ${used}`),
  ];
  const inSight = () =>
    failures.length + running.length > 0 &&
    h(
      "ol.steps",
      { "aria-label": "Steps that failed or are under way" },
      failures.map(failureRow),
      running.map((step) => h("li.step", { key: step.number }, stepLine(step, true))),
    );
  return h(
    "div.work",
    null,
    hasSteps && fold(`steps ${task}`, label, isOpen, () => [stepList(task, isLive), more?.()], inSight),
    hasDiff && changed && fold(`changes ${task}`, changedWords(changed), false, () => taskDiff(task)),
  );
}
