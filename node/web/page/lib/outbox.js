// The messages that the node has yet to acknowledge. Each keeps its key, so however often it is sent, it is posted
// once.

import { Failure, call } from "./api.js";
import { redraw } from "./frame.js";
import { listeners } from "./live.js";
import { recall, remember } from "./storage.js";

/**
 * @typedef {object} Unsent
 * @property {string} key
 * @property {string} thread Its id.
 * @property {string} name As the node is told it, since a thread that nobody has written to is not known by its id.
 * @property {string} line
 * @property {{ name: string, size: number, upload: string }[]} files
 * @property {boolean} [isStalled] An attempt has had no answer.
 * @property {{ code: string, message: string, hint: string }} [refusal]
 */

const STORAGE = "unsent";
const RETRY_MS = 3000;

/** Messages go one after another, so that they keep their order. @type {Promise<void>} */
let queue = Promise.resolve();
let timer = 0;

/** @returns {Unsent[]} */
export const unsent = () => recall(STORAGE, []);

/** @param {Unsent[]} all */
function save(all) {
  remember(STORAGE, all);
  redraw();
}

/** @param {string} key */
export const discard = (key) => save(unsent().filter((it) => it.key !== key));

/** @param {string} key @param {Partial<Unsent>} change */
const amend = (key, change) => save(unsent().map((it) => (it.key === key ? { ...it, ...change } : it)));

async function sendAll() {
  clearTimeout(timer);
  for (let next; (next = unsent().find(({ refusal }) => !refusal));) {
    const { key, name, line, files } = next;
    const texts = [line.replace(/^\/(?=\/\S)/, "")];
    try {
      await call("say", { thread: name, texts, when: "idle", attachments: files.map(({ upload }) => upload) }, key);
      discard(key);
    } catch (error) {
      const { isSilence, code, message, hint } = Failure.from(error);
      if (isSilence || code === "UNREACHABLE") {
        timer = setTimeout(flush, RETRY_MS);
        return save(unsent().map((it) => ({ ...it, isStalled: true })));
      }
      amend(key, { refusal: { code, message, hint } });
    }
  }
}

/** Resolves when every message has been sent, refused, or put off. */
export const flush = () => (queue = queue.then(sendAll));

/** @param {Omit<Unsent, "key">} message */
export function post(message) {
  save([...unsent(), { ...message, key: crypto.randomUUID() }]);
  flush();
}

/** @param {string} key */
export function retry(key) {
  amend(key, { refusal: undefined, isStalled: false });
  flush();
}

export function startOutbox() {
  listeners.add((news) => news.event === "ready" && flush());
  addEventListener("storage", ({ key }) => key === STORAGE && redraw());
  flush();
}
