// The end of a task's output. It is asked for piece by piece rather than streamed, since each stream
// would take one of the browser's few connections.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { decoded } from "../lib/files.js";
import { keep } from "../lib/frame.js";
import { failure } from "../lib/parts.js";
import { Query } from "../lib/query.js";
import { settled } from "../lib/terminal.js";
/** @import { Task } from "../types.js" */

const KEPT = 64 << 10;
const POLL_MS = 400;

class Tail {
  /** @type {[number, number]} */
  #at = [0, 0];
  #decoders = [new TextDecoder(), new TextDecoder()];
  #text = "";
  #isCut = false;
  isFollowing = true;

  /** @param {string} id */
  constructor(id) {
    this.query = new Query(() => this.#read(id), {
      when: (news) => news.event === "task" && news.task.id === id,
      every: POLL_MS,
    });
  }

  /** @param {string} id */
  async #read(id) {
    const { pieces, at } = await call("task.tail", { id, at: this.#at });
    for (const { stderr, skipped, bytes } of pieces) {
      this.#text += (skipped ? "\n…\n" : "") + this.#decoders[Number(stderr)].decode(decoded(bytes), { stream: true });
    }
    this.#isCut ||= this.#text.length > KEPT;
    [this.#text, this.#at] = [this.#text.slice(-KEPT), at];
    if (pieces.length) this.query.refresh();
    return (this.#isCut ? "…" : "") + settled(this.#text);
  }

  dispose() {
    this.query.dispose();
  }
}

/** @param {Task} task */
export function output(task) {
  const tail = keep(`tail ${task.id}`, () => new Tail(task.id));
  const { data, error, freshness } = tail.query;
  const isLive = task.state === "running" || task.state === "waiting";
  freshness.every = isLive ? POLL_MS : undefined;
  const onscroll = (/** @type {Event} */ event) => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {Element} */ (event.target);
    tail.isFollowing = scrollHeight - scrollTop - clientHeight < 8;
  };
  const around = (/** @type {Element} */ element, /** @type {() => void} */ fill) => {
    fill();
    if (tail.isFollowing) element.scrollTop = element.scrollHeight;
  };
  const nothing = data === undefined || isLive ? "…" : "It printed nothing.";
  return [
    failure(error),
    h("pre.output", { tabindex: 0, "aria-live": "off", onscroll, around }, data || task.output || nothing),
  ];
}
