// One step of an agent's turn: its words, its plan, or something that it did.

import { h } from "../lib/dom.js";
import { fold } from "../lib/fold.js";
import { icon } from "../lib/icons.js";
import { badge, spelledOut, unseen } from "../lib/parts.js";
import { prose } from "../lib/prose.js";
import { waitingCards } from "../lib/query.js";
import { settled } from "../lib/terminal.js";
import { patchView } from "./patch.js";
/** @import { Step, StepKind } from "../types.js" */
/** @import { Prose } from "../lib/api.js" */
/** @import { IconName } from "../lib/icons.js" */

/** How many lines of a failure's output show while its turn is folded. */
const FOLDED_LINES = 3;
/** A longer command may not fit its step's line, so it is repeated in full below. */
const SHORT_COMMAND = 30;

/** @type {Record<StepKind, IconName>} */
const ICONS = {
  text: "threads",
  thought: "thought",
  plan: "plan",
  command: "prompt",
  edit: "pen",
  read: "file",
  fetch: "link",
  tool: "tool",
};
/** By the mark with which the node starts an entry of a plan. @type {Record<string, [IconName, string]>} */
const PLAN_MARKS = { x: ["check", "done"], ">": ["next", "under way"], " ": ["circle", "to do"] };

/** @param {Step} step */
const hasFailed = ({ state }) => state === "failed" || state === "denied";

/** @param {Step} step @param {boolean} isLive Whether its turn is known to be under way. */
function stateOf({ state, card }, isLive) {
  if (state !== "running") return state;
  if (waitingCards().some(({ id }) => id === card)) return "waiting";
  return isLive ? "running" : "unfinished";
}

/** @param {Step} step @param {boolean} isLive */
export function stepLine(step, isLive) {
  const { kind, title, command, exit_code } = step;
  const state = stateOf(step, isLive);
  return h(
    "span.step-line",
    null,
    icon(ICONS[kind]),
    (title || command) && unseen(`${kind}: `),
    h(command ? "span.what.command" : "span.what", null, spelledOut(command ?? title) || kind),
    typeof exit_code === "number" && h("span.exit", null, `exit ${exit_code}`),
    state === "completed" ? kind !== "thought" && h("span.done", null, icon("check"), unseen(state)) : badge(state),
  );
}

/** A failure with the end of its output, for a turn that is folded. @param {Step} step */
export function failureRow(step) {
  const lines = settled(step.output ?? "")
    .trimEnd()
    .split("\n");
  const end = step.state === "failed" && lines.slice(-FOLDED_LINES).join("\n");
  return h("li.step", { key: step.number }, stepLine(step, false), end && h("pre.output", { tabindex: 0 }, end));
}

/** @param {string} text */
function plan(text) {
  const entry = (/** @type {string} */ line) => {
    const [, mark, words] = /^\[([x> ])\] (.*)/.exec(line) ?? [];
    if (!mark) return h("li", null, line);
    const [picture, meaning] = PLAN_MARKS[mark];
    return h("li", { class: picture }, icon(picture), unseen(`${meaning}: `), words);
  };
  return h("ul.plan", { "aria-label": "Plan" }, text.trimEnd().split("\n").map(entry));
}

/** A command's last lines matter most, so its output opens at its end. @param {Element} element */
const showEnd = (element) => requestAnimationFrame(() => (element.scrollTop = element.scrollHeight));

/**
 * @param {Step & { tree?: Prose[] }} step
 * @param {{ task: string, isLive: boolean, isBrief: boolean }} turn In a brief turn, commands and edits start open.
 */
export function stepRow(step, { task, isLive, isBrief }) {
  const { number, kind, command, diff, tree } = step;
  const output = settled(step.output ?? "").trimEnd();
  const row = (/** @type {import("../lib/dom.js").Child} */ content) =>
    h(`li.step.is-${kind}`, { key: number }, content);
  if (tree) return row(prose(tree));
  if (kind === "plan" && output && step.state === "completed") return row(plan(output));
  const isLong = command && (command.length > SHORT_COMMAND || command.includes("\n"));
  if (!output && !diff && !isLong) return row(stepLine(step, isLive));

  const details = () => [
    isLong && h("pre.request.shell", null, spelledOut(command)),
    diff && patchView(`${task} ${number}`, diff),
    output &&
      (kind === "thought"
        ? h("p.aside.thought", null, output)
        : h("pre.output", { tabindex: 0, mount: kind === "command" ? showEnd : undefined }, output)),
  ];
  const opensItself =
    Boolean(output || diff) && (hasFailed(step) || (isBrief && (kind === "command" || Boolean(diff))));
  return row(fold(`step ${task} ${number}`, stepLine(step, isLive), opensItself, details));
}
