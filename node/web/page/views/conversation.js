// One thread: its heading, its messages, and the place to write.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { button, empty, failure, listed, loaded, plural, unseen } from "../lib/parts.js";
import { action, look, ownPerson, threads } from "../lib/query.js";
import { address, param, refine, to } from "../lib/router.js";
import { composer } from "./composer.js";
import { messageRows } from "./message.js";
import { threadMark, threadTitle } from "./names.js";
import { waitingRequests } from "./requests.js";
import { Timeline } from "./timeline.js";
import { turnRows } from "./turns.js";
import { workspaceBar } from "./workspaces.js";
/** @import { Thread } from "../types.js" */

const BEGINNINGS = {
  group: "Mention a Bedo with @ to bring it in and wake it.",
  direct: "Whatever you write here wakes this Bedo.",
  desk: "Its routines report here, and every member may read along.",
};

/** @param {Thread} thread */
function readerWords({ kind, readers }) {
  if (kind === "desk") return "Every member can read this";
  const others = readers.filter((person) => person !== ownPerson());
  return others.length
    ? `${new Intl.ListFormat("en-GB").format(["You", ...others])} can read this`
    : "Only you can read this";
}

/** @param {string} name @param {Thread} thread */
function heading(name, thread) {
  const { kind, lead, archived } = thread;
  const bedos = kind === "group" ? thread.participants.filter((party) => party.startsWith("@")) : [];
  const who = listed(bedos.map((bedo) => (bedo === lead ? `${bedo} (lead)` : bedo)));
  const archiving = action(`archive ${thread.id}`);
  const archive = () => call("thread.edit", { thread: name, edit: { archived: !archived } });
  return [
    h(
      "header.thread-head",
      null,
      h("a.button.quiet.square.back", { href: "/threads" }, icon("back"), unseen("All threads")),
      threadMark(thread),
      h(
        "div.titles",
        null,
        h("h1", null, threadTitle(thread)),
        h("p", { title: `Held by ${thread.machines.join(", ")}` }, readerWords(thread), who && ` · ${who}`),
      ),
      kind === "group"
        ? h("a.button.small", { href: address("/handoff", { thread: thread.id, to: lead }) }, "Hand off")
        : lead && h("a.button.small", { href: to.bedo(lead) }, "About"),
      kind === "group" && button(archived ? "Reopen" : "Archive", archiving, archive, { class: "small" }),
    ),
    failure(archiving.error),
  ];
}

/** For unread messages that are out of sight. @param {string} name @param {Thread} thread @param {Timeline} timeline */
function unreadBar(name, { id, unread }, timeline) {
  const reading = action(`read ${id}`);
  const readAll = () => call("read", { thread: name, last: 0, all: false, unread: false }).then(timeline.onSeen);
  const show = () => timeline.jump("unread");
  return (
    unread > 0 &&
    h(
      "div.panel.unread-bar",
      null,
      h("button.quiet.small", { type: "button", onclick: show }, plural(unread, "unread message")),
      button("Mark all as read", reading, readAll, { class: "quiet small" }),
      failure(reading.error),
    )
  );
}

/**
 * @param {string} name As in the address, since a thread that nobody has written to has no id yet.
 * @param {Thread} thread
 * @param {() => void} refresh Asks for `thread` again.
 */
export function conversation(name, thread, refresh) {
  const sought = param("at");
  const list = threads();
  const onSeen = () => {
    list.refresh();
    refresh();
  };
  const timeline = keep(`timeline ${name}`, () => new Timeline(name, thread.id, sought, onSeen));
  timeline.seek(sought);
  const { data: stretch, error } = timeline.query;
  const reach = look("thread.reach", name, {
    when: (news) => news.event === "message" && news.message.thread === thread.id,
    every: 1000,
  }).data;
  if (thread.kind === "desk") look("thread.fetch", name);

  const toEnd = () => {
    refine({ at: "" });
    timeline.jump("end");
  };
  const turns = turnRows(name, thread, stretch?.messages ?? []);
  const rows = loaded(timeline.query, (shown) => [
    shown.messages.length === 0 &&
      empty(thread.kind === "desk" ? "desk" : "threads", "Nothing here yet", BEGINNINGS[thread.kind]),
    messageRows(shown, timeline, reach),
    !shown.later && turns,
  ]);
  // A log announces what is added to it, which is welcome only for what is new.
  const log = {
    role: "log",
    "aria-label": "Messages",
    "aria-live": timeline.isFollowing ? "polite" : "off",
    tabindex: 0,
  };
  return [
    heading(name, thread),
    workspaceBar(thread),
    waitingRequests(({ summary }) => summary.includes(`thread ${thread.id.slice(0, 10)}`)),
    h(
      "div.timeline",
      null,
      h("div.scroller", { ...log, ...timeline.props }, h("div.column", null, rows)),
      stretch && unreadBar(name, thread, timeline),
      (error || (stretch && !timeline.isFollowing)) &&
        h("button.latest", { type: "button", onclick: toEnd }, icon("down"), "Latest"),
    ),
    composer(name, thread, toEnd),
  ];
}
