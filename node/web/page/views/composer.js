// The place to write, with its menus for `@` and `/`. What is typed outlasts a reload and an error.

import { Failure, call, stream } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { failure, unseen } from "../lib/parts.js";
import { bedos, look } from "../lib/query.js";
import { go, to } from "../lib/router.js";
import { store } from "../lib/storage.js";
import { attachButton, trayList, trayOf } from "./tray.js";
/** @import { Uploaded } from "./tray.js" */
/** @import { Bedo, SlashCommand, SlashProgress, Thread } from "../types.js" */

/** @typedef {{ insert: string, label: string, about: string }} Option */
/** A line that the node has yet to acknowledge. @typedef {{ line: string, thread: string, key: string, files?: Uploaded[] }} Unsent */

const MAX_OPTIONS = 50;
/** A line for the node's `slash`, which knows which commands exist. A path such as `/etc/hosts` is not one. */
const COMMAND = /^\/[a-z][\w:-]*(\s|$)/i;

let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));

/**
 * Has the node run a slash command, and gives its answer. If the page has a view of what the answer
 * is about, it goes there instead.
 * @param {string} thread
 * @param {string} line
 */
async function runCommand(thread, line) {
  let ifStopped = "";
  const each = (/** @type {SlashProgress[]} */ items) => {
    for (const item of items) if ("if_stopped" in item) ifStopped = item.if_stopped;
  };
  try {
    const { text, subject } = await stream("slash", { thread, line }, { each });
    if (!subject) return text.trimEnd();
    go(subject === "board" ? "/" : subject === "cards" ? "/cards" : to.thread(subject.thread));
    return "";
  } catch (error) {
    if (ifStopped && Failure.from(error).code === "NODE_STOPPED") return ifStopped;
    throw error;
  }
}

class Composer {
  caret = 0;
  chosen = 0;
  isDismissed = false;
  /** Whether the message is to be sent as soon as its files are uploaded. */
  awaitsFiles = false;
  /** @type {Failure | undefined} */
  error;
  /** What the last command said. */
  answer = "";
  /** @type {HTMLTextAreaElement | undefined} */
  input;
  /** Sent again, it keeps its key. @type {Unsent | undefined} */
  #failed;
  /** Messages go one after another, so that they keep their order. @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #storage;

  /** @param {string} thread */
  constructor(thread) {
    this.#storage = `draft ${thread}`;
    this.tray = trayOf(thread);
    this.text = sessionStorage.getItem(this.#storage) ?? "";
    for (const unsent of this.unsent) this.#enqueue(unsent, () => this.#say(unsent));
  }

  /** @returns {Unsent[]} */
  get unsent() {
    return JSON.parse(sessionStorage.getItem(`unsent ${this.#storage}`) ?? "[]");
  }

  set unsent(all) {
    store(`unsent ${this.#storage}`, JSON.stringify(all));
  }

  /** @param {string} text */
  write(text, caret = text.length) {
    [this.text, this.caret, this.chosen, this.isDismissed] = [text, caret, 0, false];
    if (this.input && this.input.value !== text) {
      this.input.value = text;
      this.input.setSelectionRange(caret, caret);
    }
    store(this.#storage, text);
    redraw();
  }

  /** The `@word` or the leading `/word` that ends at the caret. */
  get word() {
    return /(?:^\/|(?<!\S)@)[^\s/]*$/.exec(this.text.slice(0, this.caret))?.[0] ?? "";
  }

  /** @param {Option} option */
  pick({ insert }) {
    const before = `${this.text.slice(0, this.caret - this.word.length)}${insert} `;
    this.write(before + this.text.slice(this.caret), before.length);
  }

  /** @param {string} name @param {() => void} onSaid */
  async send(name, onSaid) {
    if (!COMMAND.test(this.text) && this.tray.isUploading) {
      if (this.awaitsFiles) return;
      this.awaitsFiles = true;
      redraw();
      await this.tray.finishUploads();
      this.awaitsFiles = false;
      redraw();
    }
    const [line, files] = [this.text, this.tray.uploaded];
    if (!line.trim() && !this.tray.entries.length) return;
    const isCommand = COMMAND.test(line);
    this.answer = "";
    this.error = isCommand ? undefined : this.tray.flaw;
    if (this.error) return redraw();
    this.write("");
    if (isCommand) return this.#enqueue({ line }, () => runCommand(name, line));

    this.tray.set([]);
    const failed = this.#failed;
    const isRetry = failed?.line === line && JSON.stringify(failed.files) === JSON.stringify(files);
    const unsent = isRetry ? failed : { line, thread: name, key: crypto.randomUUID(), files };
    this.#failed = undefined;
    this.unsent = [...this.unsent, unsent];
    this.#enqueue(unsent, () => this.#say(unsent).then((answer) => (onSaid(), answer)));
  }

  /** @param {Unsent} unsent */
  async #say(unsent) {
    const { line, thread, key, files = [] } = unsent;
    const attachments = files.map(({ upload }) => upload);
    try {
      await call("say", { thread, texts: [line.replace(/^\/(?=\/\S)/, "")], when: "idle", attachments }, key);
      return "";
    } catch (error) {
      // A reload fails the call too, and the next page sends it again.
      if (isLeaving) return new Promise(() => {});
      this.#failed = unsent;
      throw error;
    } finally {
      if (!isLeaving) this.unsent = this.unsent.filter((other) => other.key !== key);
    }
  }

  /** @param {{ line: string, files?: Uploaded[] }} written @param {() => Promise<string>} deliver */
  #enqueue({ line, files = [] }, deliver) {
    const giveBack = (/** @type {unknown} */ error) => {
      this.error = Failure.from(error);
      this.tray.set([...files, ...this.tray.entries]);
      this.write([this.text, line].filter(Boolean).join("\n"));
    };
    this.#queue = this.#queue
      .then(deliver)
      .then((answer) => (this.answer = answer), giveBack)
      .then(redraw);
  }
}

/**
 * @param {string} word
 * @param {Thread} thread
 * @param {Bedo[]} all
 * @param {SlashCommand[]} commands
 * @returns {Option[]}
 */
function optionsFor(word, thread, all, commands) {
  const start = word.toLowerCase();
  if (start.startsWith("/")) {
    const fitting = commands.filter(({ name }) => name.startsWith(start));
    return fitting.map(({ name, usage, does }) => ({ insert: name, label: usage, about: does }));
  }
  if (!start) return [];
  const isHere = (/** @type {Bedo} */ bedo) => Number(thread.participants.includes(bedo.handle));
  const starts = (/** @type {Bedo} */ bedo) => Number(bedo.handle.startsWith(start));
  const fitting = all.filter((bedo) => `${bedo.handle} ${bedo.name}`.toLowerCase().includes(start.slice(1)));
  return fitting
    .sort((a, b) => starts(b) - starts(a) || isHere(b) - isHere(a))
    .slice(0, MAX_OPTIONS)
    .map((bedo) => {
      const joins = !isHere(bedo) && thread.kind === "group" ? "Joins this thread. " : "";
      return { insert: bedo.handle, label: bedo.handle, about: joins + bedo.job };
    });
}

/**
 * @param {string} name
 * @param {Thread} thread
 * @param {() => void} onSaid
 */
export function composer(name, thread, onSaid) {
  const state = keep(`composer ${thread.id}`, () => new Composer(thread.id));
  const all = bedos();
  const commands = look("slash.list", null).data ?? [];
  // Keys can come faster than frames, so each looks at the menu as it is then.
  const menu = () => (state.isDismissed ? [] : optionsFor(state.word, thread, all, commands));

  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const [options, { key }] = [menu(), event];
    const option = options[state.chosen];
    if (event.isComposing || event.shiftKey) return;
    if (option && (key === "ArrowDown" || key === "ArrowUp")) {
      state.chosen = (state.chosen + (key === "ArrowUp" ? options.length - 1 : 1)) % options.length;
    } else if (option && (key === "Tab" || (key === "Enter" && option.insert !== state.word))) state.pick(option);
    else if (key === "Enter") state.send(name, onSaid);
    else if (key === "Escape") [state.isDismissed, state.answer] = [true, ""];
    else return;
    event.preventDefault();
    redraw();
  };
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    state.send(name, onSaid);
    state.input?.focus();
  };
  const mount = (/** @type {HTMLTextAreaElement} */ input) => {
    state.input = input;
    input.value = state.text;
    if (matchMedia("(pointer: fine)").matches) input.focus();
  };
  const oninput = () => state.input && state.write(state.input.value, state.input.selectionStart);
  const onselectionchange = () => {
    if (!state.input || state.caret === state.input.selectionStart) return;
    state.caret = state.input.selectionStart;
    redraw();
  };
  const forget = () => {
    state.answer = "";
    state.input?.focus();
    redraw();
  };

  const options = menu();
  const entry = (/** @type {Option} */ option, /** @type {number} */ at) => {
    const onmousedown = (/** @type {Event} */ event) => {
      event.preventDefault();
      state.pick(option);
    };
    const around = (/** @type {Element} */ element, /** @type {() => void} */ fill) => {
      fill();
      if (at === state.chosen) element.scrollIntoView({ block: "nearest" });
    };
    return h(
      "li",
      {
        key: option.insert,
        id: `option-${at}`,
        role: "option",
        "aria-selected": String(at === state.chosen),
        onmousedown,
        around,
      },
      h("strong", null, option.label),
      h("span", null, option.about),
    );
  };
  const combobox = options.length > 0 && { "aria-controls": "menu", "aria-activedescendant": `option-${state.chosen}` };
  const placeholder = thread.kind === "group" ? "Write, @ for a Bedo, / for a command" : "Write, or / for a command";
  return h(
    "form.composer",
    { onsubmit },
    failure(state.error),
    state.unsent.length > 0 && h("p.aside.sending", null, `Sending ${state.unsent.length}…`),
    state.answer &&
      h(
        "div.panel.answer",
        { role: "status" },
        h("pre", { tabindex: 0 }, state.answer),
        h("button.quiet.square", { type: "button", onclick: forget }, icon("close"), unseen("Dismiss")),
      ),
    trayList(state.tray),
    state.awaitsFiles && h("p.aside", { role: "status" }, "The message will be sent when its files are uploaded."),
    h(
      "div.entry",
      null,
      options.length > 0 &&
        h("ul.panel.menu", { id: "menu", role: "listbox", "aria-label": "Suggestions" }, options.map(entry)),
      h("textarea", {
        rows: 1,
        "aria-label": "Message",
        "aria-autocomplete": "list",
        ...combobox,
        placeholder,
        mount,
        oninput,
        onkeydown,
        onselectionchange,
      }),
      attachButton(state.tray, { hasLabel: false }),
      h("button.primary.square", { title: "Enter sends, and Shift+Enter starts a line" }, icon("send"), unseen("Send")),
    ),
  );
}
