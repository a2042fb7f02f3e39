// The list of threads beside the one that is open, and the form that starts a group.

import { call, once } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { icon } from "../lib/icons.js";
import { empty, field, loaded, page, unseen } from "../lib/parts.js";
import { action, bedos, look, machines, ownName, threads } from "../lib/query.js";
import { goUnlessLeft, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { brief } from "../lib/time.js";
import { conversation } from "./conversation.js";
import { threadMark, threadTitle } from "./names.js";
import { count } from "./places.js";
import { searchBox } from "./search.js";
import { takesFiles, trayOf } from "./tray.js";
/** @import { Thread } from "../types.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Page } from "../lib/parts.js" */

/** A thread with no message has just been started. @param {Thread} thread */
const activity = ({ last }) => (last ? Date.parse(last.at) : Number.MAX_SAFE_INTEGER);

/**
 * @param {Thread[]} all
 * @param {string | undefined} openId
 */
function shelves(all, openId) {
  const entry = (/** @type {Thread} */ thread) => {
    const { id, unread, last } = thread;
    return h(
      "li",
      { key: id, class: unread ? "unread" : "" },
      threadMark(thread),
      h(
        "a.cover",
        { href: to.thread(id), "aria-current": id === openId && "page" },
        h("span.name", null, threadTitle(thread)),
        count(unread, "unread"),
      ),
      last && [
        h(
          "p.preview",
          null,
          last.author &&
            !last.text.startsWith(last.author) &&
            last.author !== thread.title && [h("bdi", null, last.author), ": "],
          last.text,
        ),
        brief(last.at),
      ],
    );
  };
  const latestFirst = all.toSorted((a, b) => activity(b) - activity(a));
  const list = (/** @type {(thread: Thread) => boolean} */ fits) => {
    const some = latestFirst.filter(fits);
    return some.length > 0 && h("ul", null, some.map(entry));
  };
  const desks = list(({ kind, archived }) => kind === "desk" && !archived);
  const archived = list(({ archived }) => archived);
  return [
    all.length === 0 && h("p.aside", null, "No threads yet. Start a group, or message a Bedo from the board."),
    list(({ kind, archived }) => kind !== "desk" && !archived),
    desks && [h("h2", null, "Desks"), desks],
    archived && h("details", null, h("summary", null, "Archived"), archived),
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
    const go = goUnlessLeft();
    go(to.thread((await once("new thread", request, (key) => call("thread.new", request, key))).id));
  };
  return page(
    { title: "Start a group", lead: "Its people can read it, and so can the people whose machines keep its Bedos." },
    form(
      { name: "new thread", action: action("new thread"), verb: "Start", submit },
      field("Title", h("input", { name: "title", required: true, maxlength: 512 })),
      !isDevice && choices("People", people),
      choices(
        "Bedos",
        bedos().map((bedo) => bedo.handle),
      ),
    ),
  );
}
