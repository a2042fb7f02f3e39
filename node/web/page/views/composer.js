// The place to write, with its menus for `@` and `/`. What is typed outlasts a reload and an error.

import { Failure, stream } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { discard, flush, post } from "../lib/outbox.js";
import { failure, unseen } from "../lib/parts.js";
import { look, machines } from "../lib/query.js";
import { goUnlessLeft, to } from "../lib/router.js";
import { recall, remember } from "../lib/storage.js";
import { pairingPanel } from "./devices.js";
import { optionsFor } from "./suggestions.js";
import { attachButton, trayList, trayOf } from "./tray.js";
import { unsentRows } from "./unsent.js";
/** @import { Unsent } from "../lib/outbox.js" */
/** @import { Option } from "./suggestions.js" */
/** @import { Machine, Pairing, SlashProgress, Thread } from "../types.js" */

/** A line for the node's `slash`, which knows which commands exist. A path such as `/etc/hosts` is not one. */
const COMMAND = /^\/[a-z][\w:-]*(\s|$)/i;

/** Whether `line` takes this machine's own person out of the thread. @param {string} line @param {Machine[]} all */
function removesSelf(line, all) {
  const [command, ...words] = line.toLowerCase().trim().split(/\s+/);
  const own = all.filter(({ person }) => person === all.find(({ local }) => local)?.person);
  const names = (/** @type {string} */ word) =>
    own.some(
      ({ id, name, person }) =>
        [name, person.toLowerCase()].includes(word) || (word.length >= 4 && id.startsWith(word)),
    );
  return command === "/remove" && words.some(names);
}

/**
 * Has the node run a slash command, and gives its answer. If the page has a view of what the answer
 * is about, it goes there instead.
 * @param {string} thread
 * @param {string} line
 * @returns {Promise<string | Pairing>}
 */
async function runCommand(thread, line) {
  const go = goUnlessLeft();
  let ifStopped = "";
  const each = (/** @type {SlashProgress[]} */ items) => {
    for (const item of items) if ("if_stopped" in item) ifStopped = item.if_stopped;
  };
  try {
    const { text, subject, pairing } = await stream("slash", { thread, line }, { each });
    if (!subject) return pairing ?? text.trimEnd();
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
  /** Whether the person has moved through the menu with the arrow keys. */
  hasChosen = false;
  isDismissed = false;
  /** Whether the message is to be sent as soon as its files are uploaded. */
  awaitsFiles = false;
  /** @type {Failure | undefined} */
  error;
  /** What the last command said. @type {string | Pairing} */
  answer = "";
  /** @type {HTMLTextAreaElement | undefined} */
  input;
  /** Commands run one after another. @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #thread;

  /** @param {string} thread */
  constructor(thread) {
    this.#thread = thread;
    this.tray = trayOf(thread);
    this.text = recall(`draft ${thread}`, "");
  }

  /** @param {string} text */
  write(text, caret = text.length) {
    Object.assign(this, { text, caret, chosen: 0, hasChosen: false, isDismissed: false });
    if (this.input && this.input.value !== text) {
      this.input.value = text;
      this.input.setSelectionRange(caret, caret);
    }
    remember(`draft ${this.#thread}`, text);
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

  /** @param {string} name @param {() => void} onSaid @param {Machine[]} fleet */
  async send(name, onSaid, fleet) {
    const leaving = "Leave this thread? You get no more of it, and only somebody in it can add you again.";
    if (removesSelf(this.text, fleet) && !confirm(leaving)) return;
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
    if (isCommand) return this.#run(name, line);
    this.tray.set([]);
    post({ thread: this.#thread, name, line, files });
    onSaid();
  }

  /** @param {string} name @param {string} line */
  #run(name, line) {
    const giveBack = (/** @type {unknown} */ error) => {
      this.error = Failure.from(error);
      this.write([this.text, line].filter(Boolean).join("\n"));
    };
    this.#queue = this.#queue
      .then(flush)
      .then(() => runCommand(name, line))
      .then((answer) => (this.answer = answer), giveBack)
      .then(redraw);
  }

  /** Puts a message that the node has refused back in the field. @param {Unsent} unsent */
  takeBack({ key, line, files }) {
    this.tray.set([...files, ...this.tray.entries]);
    this.write([this.text, line].filter(Boolean).join("\n"));
    discard(key);
    this.input?.focus();
  }
}

/**
 * @param {string} name
 * @param {Thread} thread
 * @param {() => void} onSaid
 */
export function composer(name, thread, onSaid) {
  const state = keep(`composer ${thread.id}`, () => new Composer(thread.id));
  const all = machines();
  const commands = look("slash.list", null).data ?? [];
  // Keys can come faster than frames, so each looks at the menu as it is then.
  const menu = () => (state.isDismissed ? [] : optionsFor(state.word, thread, all, commands));

  // Enter completes what was begun, and never turns it into a name that only contains it.
  const isMeant = (/** @type {Option} */ { insert }) => {
    const word = state.word.toLowerCase();
    return insert !== word && (state.hasChosen || insert.startsWith(word));
  };

  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const [options, { key }] = [menu(), event];
    const option = options[state.chosen];
    if (event.isComposing || event.shiftKey) return;
    if (option && (key === "ArrowDown" || key === "ArrowUp")) {
      state.chosen = (state.chosen + (key === "ArrowUp" ? options.length - 1 : 1)) % options.length;
      state.hasChosen = true;
    } else if (option && (key === "Tab" || (key === "Enter" && isMeant(option)))) state.pick(option);
    else if (key === "Enter") state.send(name, onSaid, all);
    else if (key === "Escape") Object.assign(state, { isDismissed: true, answer: "" });
    else return;
    event.preventDefault();
    redraw();
  };
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    state.send(name, onSaid, all);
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
  const placeholder = thread.kind === "group" ? "Write, or type @ or /" : "Write, or / for a command";
  return h(
    "form.composer",
    { onsubmit },
    failure(state.error),
    unsentRows(thread.id, (unsent) => state.takeBack(unsent)),
    state.answer &&
      h(
        "div.panel.answer",
        { role: "status" },
        typeof state.answer === "string" ? h("pre", { tabindex: 0 }, state.answer) : pairingPanel(state.answer),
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
