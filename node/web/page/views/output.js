// A task's output, read from its end. It is asked for piece by piece rather than streamed, since each stream
// would take one of the browser's few connections.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { failure } from "../lib/parts.js";
import { Query } from "../lib/query.js";
import { settled } from "../lib/terminal.js";
import { hasEnded } from "./task-card.js";
/** @import { Excerpt, Task } from "../types.js" */

/** In `bytes`, each character is one byte. @typedef {{ stderr: boolean, bytes: string }} Piece */
/** @typedef {Omit<Excerpt, "pieces"> & { pieces: Piece[], size: number }} Part */

/** While the reader follows the end, about this many bytes are kept. */
const KEPT = 256 << 10;
/** Earlier output is read until there are this many bytes to show, since a progress bar leaves next to none. */
const ENOUGH = 32 << 10;
const MAX_READS = 128;
const POLL_MS = 400;

/** Drops the states of a progress bar that a later one has overwritten. @param {string} bytes */
function lastStates(bytes) {
  const last = (/** @type {string} */ line) =>
    line.slice(Math.max(0, line.lastIndexOf("\r", line.trimEnd().length - 1)));
  return bytes.split("\n").map(last).join("\n");
}

/** @param {Excerpt} excerpt @returns {Part} */
function partOf(excerpt) {
  const pieces = excerpt.pieces.map(({ stderr, bytes }) => ({ stderr, bytes: lastStates(atob(bytes)) }));
  return { ...excerpt, pieces, size: pieces.reduce((sum, { bytes }) => sum + bytes.length, 0) };
}

/**
 * Each run of one stream starts on a line of its own, so that the other's `\r` cannot overwrite it.
 * @param {Piece[]} pieces
 */
function runsOf(pieces) {
  const decoders = [new TextDecoder(), new TextDecoder()];
  /** @type {{ stderr: boolean, text: string }[]} */
  const runs = [];
  for (const { stderr, bytes } of pieces.filter(({ bytes }) => bytes)) {
    const text = decoders[Number(stderr)].decode(
      Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)),
      { stream: true },
    );
    const last = runs.at(-1);
    if (last?.stderr === stderr) last.text += text;
    else runs.push({ stderr, text });
  }
  const ended = (/** @type {string} */ text) => (text.endsWith("\n") || !text ? text : `${text}\n`);
  return runs.map(({ stderr, text }, at) => ({
    stderr,
    text: at < runs.length - 1 ? ended(settled(text)) : settled(text),
  }));
}

class Log {
  /** @type {Part[]} */
  #parts = [];
  /** How many bytes to show, if the task has printed that many. */
  #wanted = ENOUGH;
  #id;
  isFollowing = true;

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    /** @type {Query<{ runs: ReturnType<typeof runsOf>, hasEarlier: boolean, from: string }>} */
    this.query = new Query(() => this.#read(), {
      when: (news) =>
        (news.event === "task" && news.task.id === id) || (news.event === "machine" && Boolean(this.query.error)),
      every: POLL_MS,
    });
  }

  get #size() {
    return this.#parts.reduce((sum, { size }) => sum + size, 0);
  }

  async #read() {
    const after = this.#parts.at(-1)?.to;
    const latest = partOf(await call("task.excerpt", { id: this.#id, after }));
    // After a gap, only the end is shown.
    if (String(latest.from) !== String(after)) this.#parts = [latest];
    else if (latest.size) this.#parts.push({ ...latest, has_earlier: true });
    for (let reads = 0; reads < MAX_READS && this.#parts[0].has_earlier && this.#size < this.#wanted; reads++) {
      this.#parts.unshift(partOf(await call("task.excerpt", { id: this.#id, before: this.#parts[0].from })));
    }
    while (this.isFollowing && this.#size - this.#parts[0].size > Math.max(KEPT, this.#wanted)) this.#parts.shift();
    const [{ has_earlier, from }] = this.#parts;
    return { runs: runsOf(this.#parts.flatMap(({ pieces }) => pieces)), hasEarlier: has_earlier, from: String(from) };
  }

  showEarlier = () => {
    this.#wanted = this.#size + 1;
    this.query.refresh();
  };

  dispose() {
    this.query.dispose();
  }
}

/** @param {Task} task */
export function output(task) {
  const log = keep(`log ${task.id}`, () => new Log(task.id));
  const { data, error } = log.query;
  const isLive = !hasEnded(task.state);
  log.query.pollEvery(isLive ? POLL_MS : undefined);
  const onscroll = (/** @type {Event} */ event) => {
    const { scrollHeight, scrollTop, clientHeight } = /** @type {Element} */ (event.target);
    log.isFollowing = scrollHeight - scrollTop - clientHeight < 8;
  };
  const around = (/** @type {HTMLElement} */ element, /** @type {() => void} */ fill) => {
    const below = element.scrollHeight - element.scrollTop;
    fill();
    if (log.isFollowing) element.scrollTop = element.scrollHeight;
    else if (element.dataset.from !== data?.from) element.scrollTop = element.scrollHeight - below;
    element.dataset.from = data?.from;
  };
  const runs = data?.runs.map(({ stderr, text }) => h(stderr ? "span.stderr" : "span", null, text)) ?? [];
  const isCut = data && data.from !== "0,0";
  const nothing = data === undefined || isLive ? "…" : "It printed nothing.";
  return [
    failure(error),
    isCut &&
      (data.hasEarlier
        ? h("div.actions", null, h("button.small", { type: "button", onclick: log.showEarlier }, "Earlier output"))
        : h("p.aside", null, "This is only the end of the output.")),
    h(
      "pre.output",
      { tabindex: 0, "aria-live": "off", onscroll, around },
      runs.length ? runs : settled(task.output ?? "") || nothing,
    ),
  ];
}
