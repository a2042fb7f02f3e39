// A thread's workspaces: where each is, what has changed in it, and the buttons that apply and close it.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fold } from "../lib/fold.js";
import { keep } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { badge, button, empty, failure, listed, loaded, page, plural, said } from "../lib/parts.js";
import { action, look, on } from "../lib/query.js";
import { isDevice } from "../lib/site.js";
import { ago } from "../lib/time.js";
import { diff } from "./diff.js";
import { threadLink } from "./names.js";
import { openPort } from "./shared-port.js";
/** @import { Thread, Workspace, Workspaces } from "../types.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Freshness, Query } from "../lib/query.js" */

/** @typedef {Query<Workspaces>} Listing */

/**
 * Each answer is gathered from the Bedos' machines, so it is asked for only when their work moves on.
 * @param {string} thread
 * @returns {Freshness}
 */
const freshness = (thread) => ({
  when: (/** @type {News} */ news) =>
    (news.event === "task" && news.task.thread === thread) ||
    (news.event === "message" && news.message.thread === thread && Boolean(news.message.turn)),
  every: 15_000,
  pause: 500,
});

/** @param {Workspace} workspace */
const coordinates = ({ branch, port, shared }) => [
  branch && [" · ", h("code", null, branch)],
  port && ` · port ${port}${shared ? ", shared" : ""}`,
];

/**
 * @param {Workspace} workspace
 * @param {(label: string, work: () => Promise<string>) => import("../lib/dom.js").Child} control
 * @param {boolean} isNext Whether the node means this one by its Bedo. Closed ones come first.
 */
function row(workspace, control, isNext) {
  const { id, thread, bedo, machine, project, sent_from, path, closed } = workspace;
  const which = { thread, bedo };
  const apply = async () => {
    const { files, checkout, machine, note } = await call("workspace.apply", which);
    const done = files.length
      ? `Applied ${plural(files.length, "file")} to \`${checkout}\` on ${machine}: ${listed(files)}.`
      : `Nothing was left to apply to \`${checkout}\` on ${machine}.`;
    return note ? `${done} ${note}.` : done;
  };
  const close = async () => {
    if (!confirm(`Close the workspace of ${bedo}? Its folder is removed, and its changes are kept on a branch.`))
      return "";
    await call("workspace.close", which);
    // The node says in the thread where the changes are now.
    return "";
  };
  const origin = project ? `A worktree of ${project}` : `A checkout sent from ${sent_from}`;
  const changes = () => diff(id, look("workspace.diff", which, freshness(thread)));
  return h(
    "li.workspace",
    { key: id },
    h(
      "div.actions",
      null,
      h("p.grow", null, h("strong", null, bedo), coordinates(workspace), closed && [" ", badge("closed")]),
      isNext && control("Apply", apply),
      !closed && control("Close", close),
    ),
    h(
      "p.aside",
      null,
      origin,
      path ? [`, on ${machine}`, !closed && [" in ", h("code", null, path)]] : `. ${machine} is out of reach.`,
    ),
    workspace.shared && openPort(thread, bedo, id),
    isNext && path && fold(`workspace ${id}`, "Changes", false, changes),
  );
}

/**
 * An answer that lacks a machine is also asked for again when a machine changes.
 * @param {Listing} query
 * @param {Freshness} usual
 */
function following(query, usual) {
  query.freshness.when = (news) =>
    Boolean(usual.when?.(news)) || (news.event === "machine" && Boolean(query.data?.out_of_reach.length));
  return query;
}

/** The buttons of a list of workspaces, and what the last one did. @param {string} key @param {Listing} query */
function controls(key, query) {
  const acting = action(`workspaces ${key}`);
  const last = keep(`workspace result ${key}`, () => ({ words: "" }));
  const control = (/** @type {string} */ label, /** @type {() => Promise<string>} */ work) => {
    const run = async () => {
      last.words = "";
      last.words = await work().finally(() => query.refresh());
    };
    return !isDevice && button(label, acting, run, { class: "small" });
  };
  return {
    control,
    error: acting.error,
    outcome: last.words && h("p.aside.outcome", { role: "status" }, said(last.words)),
  };
}

/** @param {Workspace[]} all Those of one thread. @param {Parameters<typeof row>[1]} control */
const list = (all, control) =>
  h(
    "ul",
    null,
    all.map((it) => row(it, control, it === all.find(({ bedo }) => bedo === it.bedo))),
  );

/** @param {string[]} machines */
const caveat = (machines) =>
  machines.length > 0 && h("p.aside", null, `There may be more on ${listed(machines)}, which cannot be asked now.`);

/** @param {Thread} thread */
export function workspaceBar(thread) {
  if (!thread.participants.some((party) => party.startsWith("@"))) return null;
  const query = following(look("workspaces", { thread: thread.id }, freshness(thread.id)), freshness(thread.id));
  const { workspaces = [], out_of_reach = [] } = query.data ?? {};
  const { control, error, outcome } = controls(thread.id, query);
  if (!workspaces.length && !error) return null;
  const label = [
    icon("branch"),
    workspaces.length === 1 ? ["Workspace", coordinates(workspaces[0])] : plural(workspaces.length, "workspace"),
  ];
  const content = () => [outcome, list(workspaces, control), caveat(out_of_reach)];
  return h(
    "section.workspaces",
    { "aria-label": "Workspaces" },
    failure(error),
    workspaces.length > 0 && fold(`workspaces ${thread.id}`, label, false, content),
  );
}

export function workspacesPage() {
  const usual = () => ({ when: on("task"), every: 15_000, pause: 1000 });
  const query = following(look("workspaces", { thread: null }, usual()), usual());
  const { control, error, outcome } = controls("all", query);
  const panel = (/** @type {Workspace[]} */ all) => {
    const [{ thread, used }] = all;
    const title = h("p.grow.title", null, threadLink(thread) ?? "A thread that you are not in");
    const heading = h("header", null, title, used && h("span.aside", null, "used ", ago(used)));
    return h("article.panel.card", { key: thread }, heading, list(all, control));
  };
  const none = empty("branch", "No workspaces", "A handoff with a worktree or a checkout opens one for its thread.");
  return page(
    { title: "Workspaces", lead: "The folders and branches that threads keep on their Bedos' machines." },
    failure(error),
    outcome,
    loaded(query, ({ workspaces, out_of_reach }) => {
      const threads = [...new Set(workspaces.map(({ thread }) => thread))];
      const panels = threads.map((id) => panel(workspaces.filter(({ thread }) => thread === id)));
      return [panels.length ? panels : none, caveat(out_of_reach)];
    }),
  );
}
