// The list of threads beside the one that is open, and the form that starts a group.

import { Retries, call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { empty, field, form, loaded, page, unseen } from "../lib/parts.js";
import { action, bedos, look, machines, ownName, threads } from "../lib/query.js";
import { go, to } from "../lib/router.js";
import { conversation } from "./conversation.js";
import { threadMark, threadTitle } from "./names.js";
import { searchBox } from "./search.js";
import { count } from "./shell.js";
import { takesFiles, trayOf } from "./tray.js";
/** @import { Thread } from "../types.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Page } from "../lib/parts.js" */

const SHELVES = { group: "Groups", direct: "Direct", desk: "Desks" };

/**
 * @param {Thread[]} all
 * @param {string | undefined} openId
 */
function shelves(all, openId) {
  const entry = (/** @type {Thread} */ thread) =>
    h(
      "li",
      { key: thread.id },
      h(
        "a",
        {
          href: to.thread(thread.id),
          class: thread.unread ? "unread" : "",
          "aria-current": thread.id === openId && "page",
        },
        threadMark(thread),
        h("span.name", null, threadTitle(thread)),
        count(thread.unread, "unread"),
      ),
    );
  const shelf = (/** @type {[string, string]} */ [kind, label]) => {
    const some = all.filter((thread) => thread.kind === kind && !thread.archived);
    return some.length > 0 && [h("h2", null, label), h("ul", null, some.map(entry))];
  };
  const archived = all.filter((thread) => thread.archived);
  return [
    all.length === 0 && h("p.aside", null, "No threads yet. Start a group, or message a Bedo from the board."),
    Object.entries(SHELVES).map(shelf),
    archived.length > 0 && h("details", null, h("summary", null, "Archived"), h("ul", null, archived.map(entry))),
  ];
}

function welcome() {
  const chief = ownName() && h("a.button.primary", { href: to.thread(`@chief.${ownName()}`) }, "Message your Chief");
  const advice = "People and Bedos talk in threads. What you write while a machine sleeps reaches it when it wakes.";
  return empty("threads", "Choose a thread", advice, chief, h("a.button", { href: "/new-thread" }, "Start a group"));
}

/**
 * @param {string | undefined} name
 * @returns {Page}
 */
export function threadsPage(name) {
  const isNews = (/** @type {News} */ news) => news.event === "machine" || news.event === "message";
  const open = name === undefined ? undefined : look("thread.show", name, { when: isNews, every: 5000 });
  const list = h(
    "nav.shelves",
    { "aria-label": "Threads" },
    h(
      "header",
      null,
      h(name ? "p.heading" : "h1.heading", null, "Threads"),
      h(
        "a.button.quiet.square",
        { href: "/new-thread", title: "Start a group" },
        icon("plus"),
        unseen("Start a group"),
      ),
    ),
    searchBox(),
    h(
      "div.entries",
      null,
      loaded(threads(), (data) => shelves(data.threads, open?.data?.id)),
    ),
  );
  const pane = name && open ? loaded(open, (thread) => conversation(name, thread, () => open.refresh())) : welcome();
  return {
    title: open?.data ? threadTitle(open.data) : "Threads",
    body: h(
      "div.threads",
      { class: name ? "is-open" : "" },
      list,
      h("div.pane", { key: name, ...(open?.data && takesFiles(trayOf(open.data.id))) }, pane),
    ),
  };
}

export function newThreadPage() {
  const retries = keep("new thread", () => new Retries());
  const me = machines().find((machine) => machine.local)?.person;
  const people = [...new Set(machines().map((machine) => machine.person))].filter((person) => person !== me);
  /** @param {string} legend @param {string[]} names */
  const choices = (legend, names) =>
    names.length > 0 &&
    h(
      "fieldset.choices",
      null,
      h("legend.label", null, legend),
      h(
        "div",
        null,
        names.map((name) =>
          h("label", { key: name }, h("input", { type: "checkbox", name: "with", value: name }), name),
        ),
      ),
    );
  /** @param {(name: string) => string} value @param {FormData} all */
  const submit = async (value, all) => {
    const request = { title: value("title"), with: all.getAll("with").map(String) };
    go(to.thread((await retries.once(request, (key) => call("thread.new", request, key))).id));
  };
  return page(
    { title: "Start a group", lead: "Only the machines of those in it hold its text." },
    form(
      { action: action("new thread"), verb: "Start", submit },
      field("Title", h("input", { name: "title", required: true, maxlength: 512 })),
      choices("People", people),
      choices(
        "Bedos",
        bedos().map((bedo) => bedo.handle),
      ),
    ),
  );
}
