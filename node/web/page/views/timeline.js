// The part of a thread that is on the page: a window of messages around wherever the reader is. The
// window moves as they scroll, so a thread of any length costs the same.

import { call, parseMarkdown } from "../lib/api.js";
import { redraw } from "../lib/frame.js";
import { prose } from "../lib/prose.js";
import { Query } from "../lib/query.js";
import { hasEnded } from "./task-card.js";
/** @import { Anchor, Message, Operations, Placed } from "../types.js" */
/** @import { View } from "../lib/dom.js" */

/** Messages on each side of the reader. Even of one line each, they fill several screens. */
const RADIUS = 120;
/** The window moves when the reader is within this many messages of its edge. */
const MARGIN = 60;
/** This near the end, in pixels, the reader is following the thread. */
const NEAR_END = 24;
/** A message counts as seen once this many pixels of it have been in view. */
const GLIMPSE = 40;

export class Timeline {
  /** Whether new messages keep the view at the end. */
  isFollowing = false;
  /** The message above which the line "New" stands. It stays there while the thread is open. */
  firstUnread = "";
  #sought;
  /** The unread messages that have been in sight. @type {Set<string>} */
  #seen = new Set();
  /** @type {Anchor} */
  #anchor;
  /** The place to show once it has loaded. @type {Anchor | undefined} */
  #destination;
  /** The anchor of the window that is loaded. @type {Anchor | undefined} */
  #loaded;
  /** @type {Map<string, View>} */
  #bodies = new Map();
  /** Clipped messages that the reader has opened. @type {Map<string, { text: string, body: View }>} */
  #whole = new Map();
  /** @type {HTMLElement | undefined} */
  #scroller;
  #resizes = new ResizeObserver(() => this.#settle());
  #name;
  #id;

  /**
   * @param {string} name
   * @param {string} id
   * @param {string} message Where to open it. If empty, it opens at its first unread message, or else at its end.
   * @param {() => void} onSeen Called when the node has marked messages as read.
   */
  constructor(name, id, message, onSeen) {
    this.#name = name;
    this.#id = id;
    this.#sought = message;
    this.onSeen = onSeen;
    this.#anchor = this.#destination = message ? { message } : "unread";
    /** @type {Query<Operations["thread.window"]["output"]>} */
    this.query = new Query(() => this.#load(), {
      when: (news) =>
        (news.event === "message" && news.message.thread === id) ||
        // A turn's failures can arrive after its last message.
        (news.event === "step" && Boolean(this.query.data?.messages.some(({ turn }) => turn?.task === news.task))),
    });
  }

  async #load() {
    const anchor = this.#anchor;
    const stretch = await call("thread.window", { thread: this.#name, anchor, radius: RADIUS });
    // Parsed before they are shown, so that no message changes its height under the reader.
    const fresh = stretch.messages.filter(({ id, kind }) => kind === "text" && !this.#bodies.has(id));
    const trees = await parseMarkdown(fresh.map(({ text }) => text));
    const bodies = new Map([...this.#bodies].filter(([id]) => stretch.messages.some((message) => message.id === id)));
    fresh.forEach(({ id }, at) => bodies.set(id, prose(trees[at])));
    this.#bodies = bodies;
    this.#loaded = anchor;
    if (anchor === "unread" && this.#anchor === anchor) this.#pin(stretch.messages.find(({ unread }) => unread));
    // Another machine keeps the state of its task or its mail current, and that raises no event here.
    const mayChange = (/** @type {Message} */ { state, mail }) =>
      state ? !hasEnded(state) : mail && mail.state !== "acked";
    this.query.freshness.every = stretch.messages.some(mayChange) ? 1500 : undefined;
    if (this.#destination) redraw();
    return stretch;
  }

  /**
   * The first unread message changes as they are read, so the window is pinned to the present one.
   * @param {Placed} [first]
   */
  #pin(first) {
    if (first) this.firstUnread = first.id;
    this.#anchor = first ? { message: first.id } : "end";
    this.isFollowing = !first;
  }

  /** @param {Placed} message */
  body = ({ id }) => this.#whole.get(id)?.body ?? this.#bodies.get(id);

  /** As it was typed, as far as it is loaded. @param {Placed} message */
  text = ({ id, text }) => this.#whole.get(id)?.text ?? text;

  /** @param {Placed} message */
  isClipped = ({ id, clipped }) => clipped && !this.#whole.has(id);

  /** @param {Placed} message */
  async unclip({ id }) {
    const [{ text }] = (await call("thread.window", { thread: this.#name, anchor: { message: id }, radius: 0 }))
      .messages;
    this.#whole.set(id, { text, body: prose((await parseMarkdown([text]))[0]) });
  }

  /** Goes to the message that the address names, if that has changed. @param {string} message */
  seek(message) {
    if (message && message !== this.#sought) this.jump({ message });
    this.#sought = message;
  }

  /** @param {Anchor} anchor */
  jump(anchor) {
    this.#anchor = this.#destination = anchor;
    this.#loaded = undefined;
    this.isFollowing = anchor === "end";
    this.query.refresh();
    redraw();
  }

  /** What the scrolling element needs. */
  props = {
    mount: (/** @type {HTMLElement} */ scroller) => {
      for (const element of [scroller, ...scroller.children]) this.#resizes.observe(element);
    },
    around: (/** @type {HTMLElement} */ scroller, /** @type {() => void} */ fill) => {
      this.#scroller = scroller;
      const mark = this.isFollowing ? undefined : this.#inView()?.row;
      const before = mark?.getBoundingClientRect().top ?? 0;
      fill();
      if (this.#destination && this.#destination === this.#loaded) this.#arrive(scroller, this.#destination);
      else if (mark?.isConnected) {
        const moved = mark.getBoundingClientRect().top - before;
        if (Math.abs(moved) >= 1) scroller.scrollTop += moved;
      }
      this.#settle();
    },
    onscroll: () => {
      this.#scrolled();
      this.#markSeen();
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.target !== this.#scroller || !["Home", "End"].includes(event.key)) return;
      event.preventDefault();
      this.jump(event.key === "Home" ? "start" : "end");
    },
  };

  /** @param {HTMLElement} scroller @param {Anchor} anchor */
  #arrive(scroller, anchor) {
    this.#destination = undefined;
    if (anchor === "start") scroller.scrollTop = 0;
    else if (anchor === "unread") scroller.querySelector(".day.new")?.scrollIntoView({ block: "start" });
    else if (anchor !== "end") scroller.querySelector(".sought")?.scrollIntoView({ block: "center" });
    if (!this.isFollowing) this.#scrolled();
  }

  #settle() {
    if (this.isFollowing && this.#scroller) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#markSeen();
  }

  /** Tells the node which unread messages are before the reader's eyes. */
  #markSeen() {
    if (!this.#scroller || this.#destination || document.hidden) return;
    const view = this.#scroller.getBoundingClientRect();
    const isInSight = (/** @type {Element} */ row) => {
      const { top, bottom } = row.getBoundingClientRect();
      return Math.min(bottom, view.bottom) - Math.max(top, view.top) >= Math.min(GLIMPSE, bottom - top - 1);
    };
    const rows = [...this.#scroller.querySelectorAll("[data-unread]")].filter(isInSight);
    const messages = rows.map((row) => row.getAttribute("data-message") ?? "").filter((id) => !this.#seen.has(id));
    if (!messages.length) return;
    messages.forEach((id) => this.#seen.add(id));
    // If the node is away, they are marked at the next look.
    const forget = () => messages.forEach((id) => this.#seen.delete(id));
    call("thread.seen", { thread: this.#id, messages }).then(this.onSeen, forget);
  }

  /** The message at the middle of the view, and how many there are on each side of it. */
  #inView() {
    if (!this.#scroller) return undefined;
    const rows = /** @type {NodeListOf<HTMLElement>} */ (this.#scroller.querySelectorAll("[data-message]"));
    const { top, height } = this.#scroller.getBoundingClientRect();
    let [low, high] = [0, rows.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (rows[middle].getBoundingClientRect().bottom < top + height / 2) low = middle + 1;
      else high = middle;
    }
    return rows[low] && { row: rows[low], before: low, after: rows.length - 1 - low };
  }

  #scrolled() {
    const [stretch, place, scroller] = [this.query.data, this.#inView(), this.#scroller];
    if (!stretch || !place || !scroller || this.#destination) return;
    const isAtEnd = !stretch.later && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
    if (isAtEnd !== this.isFollowing) redraw();
    this.isFollowing = isAtEnd;
    this.#anchor = isAtEnd ? "end" : { message: place.row.dataset.message ?? "" };
    const isNearEdge = (stretch.earlier && place.before < MARGIN) || (stretch.later && place.after < MARGIN);
    if (isNearEdge) this.query.refresh();
  }

  dispose() {
    this.query.dispose();
    this.#resizes.disconnect();
  }
}
