// The files that will go with a message or a handoff. Each is uploaded as soon as it is chosen.

import { Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { MAX_COUNT, MAX_SIZE, size, upload } from "../lib/files.js";
import { redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { failure, spelledOut, unseen } from "../lib/parts.js";
import { recall, remember } from "../lib/storage.js";

/** @typedef {{ name: string, size: number, upload: string }} Uploaded */
/**
 * @typedef {{ name: string, size: number, upload?: string, sent?: number, error?: Failure, stop?: AbortController }} Entry
 */

/** An upload goes on while another view is shown. @type {Map<string, Tray>} */
const trays = new Map();

/** @param {string} name Files that are uploaded outlast a reload under this name. */
export function trayOf(name) {
  const tray = trays.get(name) ?? new Tray(`files ${name}`);
  trays.set(name, tray);
  return tray;
}

export class Tray {
  /** @type {Entry[]} */
  entries;
  /** Why a file was not added. @type {Failure | undefined} */
  refusal;
  isDropTarget = false;
  /** Uploads go one after another, since the browser has few connections. @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #storage;

  /** @param {string} storage */
  constructor(storage) {
    this.#storage = storage;
    this.entries = recall(storage, []);
  }

  /** @returns {Uploaded[]} */
  get uploaded() {
    return this.entries.flatMap(({ name, size, upload }) => (upload ? [{ name, size, upload }] : []));
  }

  get isUploading() {
    return this.entries.some(({ upload, error }) => !upload && !error);
  }

  /** Why the files cannot be sent as they are. */
  get flaw() {
    const failed = this.entries.find(({ error }) => error);
    const hint = "remove it, or attach it again";
    return (
      failed &&
      new Failure({
        code: "INVALID_INPUT",
        message: `nothing was sent, since \`${failed.name}\` is not uploaded`,
        hint,
      })
    );
  }

  async finishUploads() {
    while (this.isUploading) await this.#queue;
  }

  /** @param {Entry[]} entries */
  set(entries) {
    this.entries = entries;
    this.refusal = undefined;
    this.#changed();
  }

  #changed() {
    remember(this.#storage, this.uploaded);
    redraw();
  }

  /** @param {Iterable<File>} files */
  add(files) {
    this.refusal = undefined;
    for (const file of files) {
      this.entries = this.entries.filter(({ name, error }) => !error || name !== file.name);
      if (file.size > MAX_SIZE) this.#refuse(file, `a file can have up to ${size(MAX_SIZE)}`);
      else if (this.entries.length >= MAX_COUNT) this.#refuse(file, `a message can have up to ${MAX_COUNT} files`);
      else this.#start(file);
    }
    redraw();
  }

  /** @param {File} file @param {string} hint */
  #refuse(file, hint) {
    this.refusal ??= new Failure({ code: "TOO_LARGE", message: `\`${file.name}\` was not attached`, hint });
  }

  /** @param {File} file */
  #start(file) {
    const stop = new AbortController();
    /** @type {Entry} */
    const entry = { name: file.name, size: file.size, stop };
    const onProgress = (/** @type {number} */ sent) => {
      entry.sent = sent;
      redraw();
    };
    this.entries.push(entry);
    this.#queue = this.#queue.then(async () => {
      try {
        entry.upload = await upload(file, onProgress, stop.signal);
      } catch (error) {
        if (!stop.signal.aborted) entry.error = Failure.from(error);
      }
      this.#changed();
    });
  }

  /** @param {Entry} entry */
  remove(entry) {
    entry.stop?.abort();
    this.set(this.entries.filter((other) => other !== entry));
  }
}

/** The properties with which an element takes files that are pasted into it or dropped on it. @param {Tray} tray */
export function takesFiles(tray) {
  const hover = (/** @type {boolean} */ isOver) => {
    if (tray.isDropTarget !== isOver) redraw();
    tray.isDropTarget = isOver;
  };
  return {
    "data-dropping": tray.isDropTarget,
    ondragover: (/** @type {DragEvent} */ event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      hover(true);
    },
    ondragleave: () => hover(false),
    ondrop: (/** @type {DragEvent} */ event) => {
      hover(false);
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      tray.add(event.dataTransfer.files);
    },
    onpaste: (/** @type {ClipboardEvent} */ event) => {
      const pasted = event.clipboardData;
      // An office program copies text together with a picture of it, and the text is what was meant.
      const isRichText = pasted?.types.includes("text/html") && pasted.types.includes("text/plain");
      if (!pasted?.files.length || isRichText) return;
      event.preventDefault();
      tray.add(pasted.files);
    },
  };
}

/** @param {Tray} tray @param {{ hasLabel: boolean }} look */
export function attachButton(tray, { hasLabel }) {
  const onchange = (/** @type {Event} */ event) => {
    const input = /** @type {HTMLInputElement} */ (event.target);
    tray.add([...(input.files ?? [])]);
    input.value = "";
  };
  const onclick = (/** @type {Event} */ event) =>
    /** @type {HTMLElement} */ (/** @type {Element} */ (event.currentTarget).nextElementSibling).click();
  return [
    h(
      hasLabel ? "button.small" : "button.quiet.square",
      { type: "button", title: "You can also paste or drop files", onclick },
      icon("clip"),
      hasLabel ? "Attach files" : unseen("Attach files"),
    ),
    h("input", { type: "file", multiple: true, hidden: true, onchange }),
  ];
}

/** @param {Tray} tray */
export function trayList(tray) {
  const chip = (/** @type {Entry} */ entry) => {
    const progress = `${Math.floor((100 * (entry.sent ?? 0)) / (entry.size || 1))}%`;
    const state = entry.error ? `not uploaded: ${entry.error.message}` : entry.upload ? size(entry.size) : progress;
    return h(
      "li.chip",
      { class: entry.error ? "bad" : "" },
      icon(entry.error ? "warning" : "file"),
      h("span.name", null, spelledOut(entry.name)),
      h("span.aside", null, state),
      h(
        "button.quiet.small",
        { type: "button", "aria-label": `Remove ${entry.name}`, onclick: () => tray.remove(entry) },
        icon("close"),
      ),
    );
  };
  return [
    failure(tray.refusal),
    tray.entries.length > 0 && h("ul.files", { "aria-label": "Files to attach" }, tray.entries.map(chip)),
  ];
}
