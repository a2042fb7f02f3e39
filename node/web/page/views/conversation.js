// One thread: its heading, its messages, and the place to write.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { button, empty, failure, listed, loaded, unseen } from "../lib/parts.js";
import { action, look, threads } from "../lib/query.js";
import { address, param, refine, to } from "../lib/router.js";
import { composer } from "./composer.js";
import { messageRows } from "./message.js";
import { threadMark, threadTitle } from "./names.js";
import { Timeline } from "./timeline.js";
import { turnRows } from "./turns.js";
import { workspaceBar } from "./workspaces.js";
/** @import { Thread } from "../types.js" */

const BEGINNINGS = {
  group: "Mention a Bedo with @ to bring it in and wake it.",
  direct: "Whatever you write here wakes this Bedo. It is between the two of you.",
  desk: "Its routines report here, and every member may read along.",
};

/** @param {string} name @param {Thread} thread */
function heading(name, thread) {
  const { kind, lead, archived } = thread;
  const who = thread.participants.map((party) => (party === lead && kind === "group" ? `${party} (lead)` : party));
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
        h("p", { title: `Held by ${thread.machines.join(", ")}` }, listed(who, 6)),
      ),
      kind === "group"
        ? h("a.button.small", { href: address("/handoff", { thread: thread.id, to: lead }) }, "Hand off")
        : lead && h("a.button.small", { href: to.bedo(lead) }, "About"),
      kind === "group" && button(archived ? "Reopen" : "Archive", archiving, archive, { class: "small" }),
    ),
    failure(archiving.error),
  ];
}

/**
 * A thread is read once its end is before the reader's eyes. Reading a desk also fetches it.
 * @param {string} name
 * @param {Thread} thread
 * @param {boolean} seesEnd
 * @param {() => void} refresh
 */
function markRead(name, thread, seesEnd, refresh) {
  const last = keep(`read ${thread.id}`, () => ({ thread: /** @type {Thread | undefined} */ (undefined) }));
  const isDue = (thread.kind === "desk" && !last.thread) || (thread.unread > 0 && seesEnd && !document.hidden);
  if (!isDue || last.thread === thread) return;
  last.thread = thread;
  const list = threads();
  // If the node is away the count stays, and its next answer brings the page here again.
  const settle = () => {
    list.refresh();
    refresh();
  };
  call("read", { thread: name, last: 0, all: false, unread: false }).then(settle, settle);
}

/**
 * @param {string} name As in the address, since a thread that nobody has written to has no id yet.
 * @param {Thread} thread
 * @param {() => void} refresh Asks for `thread` again.
 */
export function conversation(name, thread, refresh) {
  const sought = param("at");
  const timeline = keep(`timeline ${name} ${sought}`, () => new Timeline(name, thread.id, sought));
  const { data: stretch, error } = timeline.query;
  const reach = look("thread.reach", name, {
    when: (news) => news.event === "message" && news.message.thread === thread.id,
    every: 1000,
  }).data;
  markRead(name, thread, timeline.isFollowing && stretch !== undefined, refresh);

  const toEnd = () => (sought ? refine({ at: "" }) : timeline.jump("end"));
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
    h(
      "div.timeline",
      null,
      h("div.scroller", { key: sought, ...log, ...timeline.props }, h("div.column", null, rows)),
      (error || !timeline.isFollowing) &&
        h(
          "button.latest",
          { type: "button", onclick: toEnd },
          icon("down"),
          thread.unread ? `${thread.unread} new` : "Latest",
        ),
    ),
    composer(name, thread, toEnd),
  ];
}
