// A terminal's screen. The node sends its cells, and the page sends keys.

import { Failure, call, stream } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, memo, redraw } from "../lib/frame.js";
import { pasted, sequenceOf } from "../lib/keys.js";
import { note } from "../lib/parts.js";
/** @import { Cells, Ink, Terminal, TerminalScreen, TerminalSize } from "../types.js" */

const RETRY_MS = 1000;
/** The errors after which the terminal may still be there. */
const PASSING = ["UNREACHABLE", "NODE_STOPPED", "LIMIT_REACHED"];
const BASIC =
  "1b1d22 ff7b72 74d69a ffd466 79b8ff d2a8ff 6fd0d8 d0d0cc 8b8f99 ffa198 9be8b7 ffe59b a5d0ff e2c5ff a2e6eb ffffff";

class Viewer {
  /** @type {TerminalScreen | undefined} */
  screen;
  /** Why keys do not reach the program now. @type {Failure | undefined} */
  error;
  /** Its exit status, once the program has ended. @type {number | null | undefined} */
  status;
  /** @type {TerminalSize | undefined} */
  #size;
  #keys = "";
  #isResized = false;
  #isSending = false;
  #stop = new AbortController();
  #resizes = new ResizeObserver(([{ target }]) => this.#fit(target));
  #terminal;

  /** @param {Terminal} terminal */
  constructor(terminal) {
    this.#terminal = terminal;
  }

  mount = (/** @type {Element} */ frame) => this.#resizes.observe(frame);

  /** @param {Element} frame */
  #fit(frame) {
    const cell = /** @type {Element} */ (frame.querySelector(".cell")).getBoundingClientRect();
    const [rows, columns] = [frame.clientHeight / cell.height, frame.clientWidth / cell.width].map((it) =>
      Math.max(2, Math.floor(it) || 0),
    );
    if (rows === this.#size?.rows && columns === this.#size.columns) return;
    this.#isResized = Boolean(this.#size);
    this.#size = { rows, columns };
    if (this.#isResized) this.#send();
    else this.#watch();
  }

  async #watch() {
    const [{ id: task, machine_id: machine }, { signal }] = [this.#terminal, this.#stop];
    const each = (/** @type {TerminalScreen[]} */ screens) => {
      if (!screens.length) return;
      this.screen = screens.at(-1);
      this.error = undefined;
      this.#send();
      redraw();
    };
    while (this.#size && !signal.aborted) {
      const size = this.#size;
      await stream("terminal.watch", { task, machine, size }, { each, signal }).then(
        (status) => (this.status = status),
        (error) => (this.error = Failure.from(error)),
      );
      redraw();
      if (this.status !== undefined || !PASSING.includes(this.error?.code ?? "")) return;
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }

  /** Keys that are typed with no connection are dropped, since they would meet another screen. @param {string} keys */
  type(keys) {
    if (this.error || this.status !== undefined) return;
    this.#keys += keys;
    this.#send();
  }

  /** One call at a time, so that the keys keep their order. */
  async #send() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.screen && !this.error && (this.#keys || this.#isResized)) {
      const input = { viewer: this.screen.viewer, text: this.#keys, size: this.#isResized ? this.#size : null };
      this.#keys = "";
      this.#isResized = false;
      await call("terminal.type", input).catch((error) => (this.error = Failure.from(error)));
    }
    this.#keys = this.error ? "" : this.#keys;
    this.#isSending = false;
  }

  dispose() {
    this.#stop.abort();
    this.#resizes.disconnect();
  }
}

/** @param {Ink | null | undefined} ink @param {string} usual */
function colourOf(ink, usual) {
  if (ink === null || ink === undefined) return usual;
  if (typeof ink !== "number") return `rgb(${ink.map(Number).join(" ")})`;
  if (ink < 16) return `#${BASIC.split(" ")[ink]}`;
  const cube = [36, 6, 1].map((place) => Math.floor((ink - 16) / place) % 6).map((level) => level && 55 + 40 * level);
  return `rgb(${(ink < 232 ? cube : Array(3).fill(8 + 10 * (ink - 232))).join(" ")})`;
}

/** @param {Cells} cells */
function run({ text, width, colour, background, inverse, ...flags }) {
  const inks = [colourOf(colour, "var(--text)"), colourOf(background, "var(--ground)")];
  const [front, back] = inverse ? inks.toReversed() : inks;
  const looks = /** @type {const} */ (["bold", "dim", "italic", "underline"]).filter((name) => flags[name]);
  return h(
    "span",
    { class: looks.join(" "), ".style": `width:${Number(width)}ch;color:${front};background:${back}` },
    text,
  );
}

/** @param {Viewer} viewer */
function keyboard(viewer) {
  const take = (/** @type {Event} */ event) => {
    const input = /** @type {HTMLTextAreaElement} */ (event.target);
    if (event instanceof InputEvent && event.isComposing) return;
    viewer.type(input.value);
    input.value = "";
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Escape" && event.shiftKey) return document.getElementById("main")?.focus();
    const keys = sequenceOf(event, Boolean(viewer.screen?.application_cursor));
    if (keys === undefined) return;
    event.preventDefault();
    viewer.type(keys);
  };
  const onpaste = (/** @type {ClipboardEvent} */ event) => {
    event.preventDefault();
    viewer.type(pasted(event.clipboardData?.getData("text") ?? "", Boolean(viewer.screen?.bracketed_paste)));
  };
  const mount = (/** @type {HTMLElement} */ input) => {
    input.addEventListener("compositionend", take);
    input.focus();
  };
  const plain = { autocapitalize: "none", autocomplete: "off", spellcheck: "false" };
  return h("textarea", { "aria-label": "Terminal", ...plain, oninput: take, onkeydown, onpaste, mount });
}

/**
 * A hidden tab lets go of the terminal, since its stream takes one of the browser's few connections.
 * @param {Terminal} terminal
 */
export function screenOf(terminal) {
  if (document.hidden) return null;
  const viewer = keep(`viewer ${terminal.id}`, () => new Viewer(terminal));
  const { screen, error, status } = viewer;
  const rows = memo(`rows ${terminal.id}`, [screen], () => screen?.rows.map((row) => h("div.row", null, row.map(run))));
  const [row, column] = (status === undefined && screen?.cursor) || [];
  // A click that has selected text is for copying it.
  const onclick = (/** @type {Event} */ event) =>
    void (
      getSelection()?.isCollapsed && /** @type {Element} */ (event.currentTarget).querySelector("textarea")?.focus()
    );
  return [
    h(
      "div.terminal",
      { onclick },
      h(
        "div.frame",
        { mount: viewer.mount },
        h("span.cell", { ".style": `translate:${column}ch ${row}lh`, class: row === undefined ? "" : "cursor" }),
        rows,
        keyboard(viewer),
      ),
    ),
    error && status === undefined && note(`keys do not reach the terminal now: ${error.message}.`),
    status !== undefined && note(`the program has ended${status === null ? "" : ` with status ${status}`}.`, "plain"),
  ];
}
