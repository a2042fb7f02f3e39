// A thread's workspaces: where each is, what has changed in it, and the buttons that apply and close it.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fold } from "../lib/fold.js";
import { keep } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { badge, button, failure, listed, plural, said, short } from "../lib/parts.js";
import { action, look } from "../lib/query.js";
import { diff } from "./diff.js";
import { openPort } from "./shared-port.js";
/** @import { Thread, Workspace } from "../types.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Freshness } from "../lib/query.js" */

/** Each answer is gathered from the Bedos' machines, so it is asked for only when their work moves on. @param {string} thread @returns {Freshness} */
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
  const changes = () =>
    diff(id, look("workspace.diff", which, freshness(thread)), `bedo workspace diff ${short(thread)} --bedo ${bedo}`);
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

/** @param {Thread} thread */
export function workspaceBar(thread) {
  if (!thread.participants.some((party) => party.startsWith("@"))) return null;
  const query = look("workspaces", { thread: thread.id }, freshness(thread.id));
  const { workspaces = [], out_of_reach = [] } = query.data ?? {};
  const acting = action(`workspaces ${thread.id}`);
  const last = keep(`workspace result ${thread.id}`, () => ({ words: "" }));
  if (!workspaces.length && !acting.error) return null;

  const control = (/** @type {string} */ label, /** @type {() => Promise<string>} */ work) => {
    const run = async () => {
      last.words = "";
      last.words = await work().finally(() => query.refresh());
    };
    return button(label, acting, run, { class: "small" });
  };
  const label = [
    icon("branch"),
    workspaces.length === 1 ? ["Workspace", coordinates(workspaces[0])] : plural(workspaces.length, "workspace"),
  ];
  const list = () => [
    last.words && h("p.aside.outcome", { role: "status" }, said(last.words)),
    h(
      "ul",
      null,
      workspaces.map((it) => row(it, control, it === workspaces.find(({ bedo }) => bedo === it.bedo))),
    ),
    out_of_reach.length > 0 &&
      h("p.aside", null, `There may be more on ${listed(out_of_reach)}, which cannot be asked now.`),
  ];
  return h(
    "section.workspaces",
    { "aria-label": "Workspaces" },
    failure(acting.error),
    workspaces.length > 0 && fold(`workspaces ${thread.id}`, label, false, list),
  );
}
