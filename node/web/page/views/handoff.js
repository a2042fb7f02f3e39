// The form that hands work to a Bedo.

import { call, once } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { keep, redraw } from "../lib/frame.js";
import { checkbox, field, loaded, page, select } from "../lib/parts.js";
import { action, board } from "../lib/query.js";
import { goUnlessLeft, param, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { sheetOf } from "./bedo.js";
import { threadLink } from "./names.js";
import { LEVELS, NO_DEMAND, OFFLINE, sandboxField, sandboxTerms } from "./sandbox.js";
import { attachButton, takesFiles, trayList, trayOf } from "./tray.js";
/** @import { Handoff, Machine } from "../types.js" */

/**
 * The loadouts that a Bedo or a tag can be given. Only a machine that this one may configure lists its
 * own, but every harness is a loadout too.
 * @param {Machine[]} machines
 * @param {string} worker
 */
function loadoutsFor(machines, worker) {
  const hosts = machines.filter(
    ({ tags, bedos }) => tags.includes(worker) || bedos.some(({ handle }) => handle === worker),
  );
  const sheet = hosts.length === 1 ? sheetOf(hosts[0].name, null).data : undefined;
  const usable = sheet?.loadouts.filter(({ lacks }) => !lacks).map(({ name }) => name);
  return usable ?? [...new Set(hosts.flatMap(({ harnesses }) => harnesses))].sort();
}

/** @param {Machine[]} machines */
function handoffForm(machines) {
  const tray = trayOf("handoff");
  const chosen = keep("handoff choices", () => ({ to: param("to"), project: "" }));
  const choose = (/** @type {"to" | "project"} */ name) => (/** @type {Event} */ event) => {
    chosen[name] = /** @type {HTMLSelectElement} */ (event.target).value;
    redraw();
  };
  const distinct = (/** @type {"tags" | "projects"} */ name) =>
    [...new Set(machines.flatMap((machine) => machine[name]))].sort();
  const host = machines.find(({ bedos }) => bedos.some(({ handle }) => handle === chosen.to));
  const workers = [
    ["", "Choose…"],
    ...machines.flatMap(({ bedos }) =>
      bedos.map(({ handle, online }) => [handle, online ? handle : `${handle} (offline)`]),
    ),
    ...distinct("tags").map((tag) => [tag, `The Chief of any machine tagged ${tag}`]),
  ];
  const submit = async (/** @type {(name: string) => string} */ value) => {
    const go = goUnlessLeft();
    const [worker, repo] = [value("to"), value("repo")];
    const isBedo = worker.startsWith("@");
    await tray.finishUploads();
    if (tray.flaw) throw tray.flaw;
    /** @type {Handoff} */
    const request = {
      to: isBedo ? worker : null,
      place: { tags: isBedo ? [] : [worker] },
      terms: {
        project: value("project") || null,
        snapshot: repo ? (await call("snapshot", repo)).id : null,
        start_within: value("within"),
        ...sandboxTerms(value("sandbox")),
      },
      thread: param("thread") || null,
      text: value("text"),
      loadout: value("loadout") || null,
      worktree: value("project") ? (value("worktree") ? "prefer" : "never") : null,
      attachments: tray.uploaded.map(({ upload }) => upload),
    };
    const id = await once("handoff", request, (key) => call("handoff", request, key));
    tray.set([]);
    const thread = await call("task.show", id).then(
      (task) => task.thread,
      () => null,
    );
    go(thread ? to.thread(thread) : to.task(id));
  };
  return form(
    {
      name: `handoff ${param("thread")}`,
      action: action("handoff"),
      verb: "Hand off",
      submit,
      props: takesFiles(tray),
    },
    h(
      "div.pair",
      null,
      field(
        "To",
        select(
          { name: "to", required: true, onchange: choose("to"), "data-given": Boolean(param("to")) },
          workers,
          param("to"),
        ),
      ),
      field(
        "Loadout",
        select({ name: "loadout" }, [["", "Its own"], ...loadoutsFor(machines, chosen.to).map((name) => [name])]),
        "For this thread only.",
      ),
      field(
        "Start within",
        select({ name: "within" }, [
          ["15m", "15 minutes"],
          ["2h", "2 hours"],
          ["1d", "a day"],
        ]),
      ),
    ),
    field("The work", h("textarea", { name: "text", rows: 6, required: true }), "Its first line becomes the title."),
    h("div.actions", null, attachButton(tray, { hasLabel: true }), h("span.help", null, "Or paste or drop them here.")),
    trayList(tray),
    h(
      "div.pair",
      null,
      field(
        "In a project there",
        select({ name: "project", onchange: choose("project") }, [
          ["", "Its own"],
          ...distinct("projects").map((name) => [
            name,
            host && !host.projects.includes(name) ? `${name} (not on ${host.name})` : name,
          ]),
        ]),
      ),
      !isDevice &&
        field(
          "Or on a checkout here",
          h("input", { name: "repo", pattern: "/.*", placeholder: "/path/to/checkout", spellcheck: "false" }),
          "Its files go along, and the changes come back as a branch.",
        ),
    ),
    chosen.project &&
      checkbox(
        "Use a worktree",
        { name: "worktree", checked: true },
        "The thread gets its own folder and branch, if the project is a git checkout. Otherwise the Bedo edits the project's folder.",
      ),
    sandboxField([["", NO_DEMAND], ...LEVELS, OFFLINE], "A machine that lacks this sandbox declines the task."),
  );
}

export function handoffPage() {
  const thread = threadLink(param("thread"));
  const lead = thread ? ["It goes on in ", thread, "."] : "It gets a group of its own, where you can follow it.";
  return page(
    { title: "Hand off work", lead },
    loaded(board(), ({ machines }) => handoffForm(machines)),
  );
}
