// The form that hands work to a Bedo.

import { Retries, call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { field, form, loaded, page, select } from "../lib/parts.js";
import { action, board } from "../lib/query.js";
import { go, param, to } from "../lib/router.js";
import { threadLink } from "./names.js";
/** @import { Machine } from "../types.js" */

/** @param {Machine[]} machines */
function handoffForm(machines) {
  const retries = keep("handoff", () => new Retries());
  const distinct = (/** @type {"tags" | "projects"} */ name) =>
    [...new Set(machines.flatMap((machine) => machine[name]))].sort();
  const workers = [
    ["", "Choose…"],
    ...machines.flatMap(({ bedos }) =>
      bedos.map(({ handle, online }) => [handle, online ? handle : `${handle} (offline)`]),
    ),
    ...distinct("tags").map((tag) => [tag, `The Chief of any machine tagged ${tag}`]),
  ];
  const submit = async (/** @type {(name: string) => string} */ value) => {
    const [worker, repo] = [value("to"), value("repo")];
    const isBedo = worker.startsWith("@");
    const request = {
      to: isBedo ? worker : null,
      place: { tags: isBedo ? [] : [worker] },
      terms: {
        project: value("project") || null,
        snapshot: repo ? (await call("snapshot", repo)).id : null,
        start_within: value("within"),
      },
      thread: param("thread") || null,
      text: value("text"),
    };
    const id = await retries.once(request, (key) => call("handoff", request, key));
    const thread = await call("task.show", id).then(
      (task) => task.thread,
      () => null,
    );
    go(thread ? to.thread(thread) : to.task(id));
  };
  return form(
    { action: action("handoff"), verb: "Hand off", submit },
    h(
      "div.pair",
      null,
      field("To", select({ name: "to", required: true }, workers, param("to"))),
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
    h(
      "div.pair",
      null,
      field(
        "In a project there",
        select({ name: "project" }, [["", "Its own"], ...distinct("projects").map((name) => [name])]),
      ),
      field(
        "Or on a checkout here",
        h("input", { name: "repo", pattern: "/.*", placeholder: "/path/to/checkout", spellcheck: "false" }),
        "Its files go along, and the changes come back as a branch.",
      ),
    ),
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
