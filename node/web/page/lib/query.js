// What views know of the node. An event never changes data here: it says that a question should be
// asked again. So the page holds only answers of the node's, and none can overtake a newer one.

import { Failure, call, stream } from "./api.js";
import { keep, redraw } from "./frame.js";
import { connection, listeners, reconnect } from "./live.js";
/** @import { Operations } from "../types.js" */
/** @import { News } from "./live.js" */

/**
 * When an answer may be out of date: at events for which `when` holds, and, where a change raises no
 * event, `every` so many milliseconds while the tab is shown. An answer that is costly names a longer
 * `pause` between two questions.
 * @typedef {{ when?: (news: News) => boolean, every?: number, pause?: number }} Freshness
 */

/** The least pause between two questions, so that a burst of events costs a few. */
const PAUSE_MS = 40;
const SILENCE_MS = 10_000;

/** @template T */
export class Query {
  /** @type {T | undefined} */
  data;
  /** @type {Failure | undefined} */
  error;
  #load;
  #seen = "";
  #timer = 0;
  #isStale = false;
  #isBusy = false;
  #isDisposed = false;

  /**
   * @param {() => Promise<T>} load
   * @param {Freshness} freshness
   */
  constructor(load, freshness) {
    this.#load = load;
    this.freshness = freshness;
    listeners.add(this.#hear);
    this.refresh();
  }

  #hear = (/** @type {News} */ news) => {
    if (news.event === "ready" || this.freshness.when?.(news)) this.refresh();
  };

  async refresh() {
    this.#isStale = true;
    if (this.#isBusy) return;
    this.#isBusy = true;
    clearTimeout(this.#timer);
    while (this.#isStale && !this.#isDisposed) {
      this.#isStale = false;
      await this.#ask();
      if (!document.hidden) await new Promise((resume) => setTimeout(resume, this.freshness.pause ?? PAUSE_MS));
    }
    this.#isBusy = false;
    this.#poll();
  }

  async #ask() {
    try {
      const data = await this.#load();
      const seen = JSON.stringify(data);
      if (seen === this.#seen && !this.error) return;
      this.data = data;
      this.error = undefined;
      this.#seen = seen;
    } catch (error) {
      const failure = Failure.from(error);
      if (failure.isSilence && this.data !== undefined) return;
      this.error = failure;
    }
    redraw();
  }

  /** Starts or stops asking by the clock. @param {number | undefined} every */
  pollEvery(every) {
    if (every === this.freshness.every) return;
    this.freshness.every = every;
    clearTimeout(this.#timer);
    if (!this.#isBusy) this.#poll();
  }

  #poll() {
    if (!this.freshness.every || this.#isDisposed) return;
    this.#timer = setTimeout(() => (document.hidden ? this.#poll() : this.refresh()), this.freshness.every);
  }

  dispose() {
    this.#isDisposed = true;
    clearTimeout(this.#timer);
    listeners.delete(this.#hear);
  }
}

/**
 * The answer to an operation, kept current for as long as a view asks for it.
 * @template {keyof Operations} Op
 * @param {Op} operation
 * @param {Operations[Op]["args"]} args
 * @param {Freshness} [freshness]
 * @returns {Query<Operations[Op]["output"]>}
 */
export function look(operation, args, freshness = {}) {
  return keep(`${operation} ${JSON.stringify(args)}`, () => new Query(() => call(operation, args), freshness));
}

/**
 * @param {...News["event"]} events
 * @returns {(news: News) => boolean}
 */
export const on =
  (...events) =>
  (news) =>
    events.includes(news.event);

/** It is asked for often, so it is also what notices a connection that has gone silent. */
function askStatus() {
  return stream("status", null, { signal: AbortSignal.timeout(SILENCE_MS) }).catch((error) => {
    if (!connection.trouble && Failure.from(error).isSilence) reconnect();
    throw error;
  });
}

export const status = () => keep("status", () => new Query(askStatus, { when: on("machine"), every: 3000 }));
export const board = () => look("fleet", {}, { when: on("machine"), every: 15_000 });
export const threads = () => look("threads", { all: true }, { when: on("message", "machine"), every: 5000 });
export const cards = () => look("approvals", { all: true }, { when: on("card", "machine"), every: 15_000 });

export const openTasks = () => look("tasks", { last: 0 }, { when: on("task", "machine") }).data?.tasks ?? [];
export const machines = () => board().data?.machines ?? [];
export const bedos = () => machines().flatMap((machine) => machine.bedos);
export const ownName = () => status().data?.machine.name;
export const ownPerson = () => status().data?.machine.person;
export const waitingCards = () => cards().data?.cards.filter((card) => card.state === "waiting") ?? [];

/** Something that a person starts: whether it is under way, and how it failed. */
export class Action {
  isBusy = false;
  /** @type {Failure | undefined} */
  error;

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return;
    this.isBusy = true;
    this.error = undefined;
    redraw();
    await work().catch((error) => (this.error = Failure.from(error)));
    this.isBusy = false;
    redraw();
  }
}

/** @param {string} key */
export const action = (key) => keep(`action ${key}`, () => new Action());
