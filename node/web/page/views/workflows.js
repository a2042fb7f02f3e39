// Workflows: those that this machine has started, and one of them step by step.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import {
  badge,
  button,
  empty,
  facts,
  failure,
  listed,
  loaded,
  note,
  page,
  plural,
  rows,
  said,
  section,
  short,
} from "../lib/parts.js";
import { action, look, on, waitingCards } from "../lib/query.js";
import { param, refine, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { ago } from "../lib/time.js";
import { approvalCard } from "./cards.js";
import { threadLink } from "./names.js";
import { hasEnded } from "./task-card.js";
/** @import { Workflow, WorkflowStep } from "../types.js" */

const PAGE = 50;
/** The steps of a workflow that another machine carries raise no event here. */
const freshness = () => ({ when: on("task", "card", "machine"), every: 3000, pause: 300 });

/** @param {Workflow} workflow */
const titleOf = ({ template, params }) =>
  [template, (params.prompt ?? params.command)?.trim().split("\n")[0]].filter(Boolean).join(": ");

/** @param {Workflow} workflow */
function row(workflow) {
  const { id, state, started, steps, machine } = workflow;
  const about = [plural(steps.length, "step"), machine && ` · carried by ${machine}`, " · ", ago(started)];
  const words = h(
    "div.grow",
    null,
    h("a.cover", { href: to.workflow(id) }, titleOf(workflow)),
    h("p.aside", null, about),
  );
  return h("li", { key: id }, words, badge(state));
}

export function workflowsPage() {
  const last = Math.min(Math.max(Math.floor(Number(param("last"))) || PAGE, PAGE), 100 * PAGE);
  const none = empty(
    "flow",
    "No workflows yet",
    "`bedo workflow templates` lists the kinds, and `bedo workflow start` starts one.",
  );
  const onclick = () => refine({ last: String(last + PAGE) });
  return page(
    { title: "Workflows", lead: "Work of several steps, which a node carries through." },
    loaded(look("workflows", { last }, freshness()), ({ workflows }) => [
      rows(workflows.toReversed(), row, none),
      workflows.length >= last && h("div.actions", null, h("button", { type: "button", onclick }, "Earlier workflows")),
    ]),
  );
}

/**
 * Only the machine that carries a workflow holds the tasks of its steps.
 * @param {WorkflowStep} step
 * @param {boolean} isHere
 */
function stepRow({ key, task, state, machine, bedo, thread, note }, isHere) {
  const place = threadLink(thread);
  return h(
    "li",
    { key },
    h(
      "div.grow",
      null,
      isHere ? h("a", { href: to.task(task) }, key) : h("strong", null, key),
      h("p.aside", null, bedo ?? machine ?? "no machine yet", place && [" · in ", place]),
      note && h("p.aside", null, said(note)),
    ),
    badge(state),
  );
}

/** @param {Workflow} workflow @param {() => void} refresh */
function controls({ id, state, branch }, refresh) {
  const [acting, last] = [action(`workflow ${id}`), keep(`applied ${id}`, () => ({ words: "" }))];
  const cancel = async () =>
    confirm("Cancel this workflow, and its steps that are under way?") && call("workflow.cancel", id).then(refresh);
  const apply = async () => {
    const { files, checkout } = await call("workflow.apply", id);
    last.words = files.length ? `Applied to \`${checkout}\`: ${listed(files)}.` : "Nothing was left to apply.";
  };
  const control = hasEnded(state)
    ? branch && button("Apply the changes", acting, apply)
    : button("Cancel", acting, cancel);
  return [
    control && h("div.actions", null, control),
    failure(acting.error),
    last.words && h("p.aside", { role: "status" }, said(last.words)),
  ];
}

/** @param {string} id */
export function workflowPage(id) {
  const query = look("workflow.show", id, freshness());
  const details = (/** @type {Workflow} */ workflow) => {
    const { steps, params, branch, machine, answer, error } = workflow;
    return [
      workflow.note && note(workflow.note),
      error && note(error, "bad"),
      waitingCards()
        .filter((card) => steps.some((step) => step.card === card.id))
        .map((card) => approvalCard(card)),
      answer && section("Result", h("div.panel.charter", null, answer)),
      !isDevice && controls(workflow, () => query.refresh()),
      section(
        "Steps",
        rows(steps, (step) => stepRow(step, !machine), h("p.aside", null, "None is known yet.")),
      ),
      section(
        "Terms",
        h("div.panel", null, facts([...Object.entries(params), ["branch", branch && h("code", null, branch)]])),
      ),
    ];
  };
  const { data } = query;
  const lead = data && [`Workflow ${short(id)} · started `, ago(data.started), badge(data.state)];
  return page({ title: data ? titleOf(data) : `Workflow ${short(id)}`, lead }, loaded(query, details));
}
