// The files of a message: pictures in place, and all others as downloads.

import { h } from "../lib/dom.js";
import { download, read, size } from "../lib/files.js";
import { keep, redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { button, failure, spelledOut } from "../lib/parts.js";
import { Query, action } from "../lib/query.js";
/** @import { Attachment, Placed } from "../types.js" */

/** Formats that hold only pixels. SVG is not among them, since it can hold scripts. */
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** Pictures load one after another, since the browser has few connections. @type {Promise<unknown>} */
let queue = Promise.resolve();

/** A picture, which is read from the node once its place has come into view. */
class Picture {
  /** @type {Query<string> | undefined} */
  query;
  isLarge = false;
  /** Its bytes are not what its type says. */
  isBroken = false;
  #address = "";
  #isDisposed = false;
  #attachment;
  #sightings = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    this.#sightings.disconnect();
    // A machine that comes back may have the file.
    this.query ??= new Query(() => this.#load(), { when: (news) => news.event === "machine" && !this.#address });
  });

  /** @param {Attachment} attachment */
  constructor(attachment) {
    this.#attachment = attachment;
  }

  mount = (/** @type {Element} */ element) => this.#sightings.observe(element);

  async #load() {
    const loading = queue.then(async () => {
      if (this.#address || this.#isDisposed) return;
      const bytes = await read(this.#attachment, this.#attachment.type);
      if (!this.#isDisposed) this.#address = URL.createObjectURL(bytes);
    });
    queue = loading.catch(() => {});
    await loading;
    return this.#address;
  }

  dispose() {
    this.#isDisposed = true;
    this.#sightings.disconnect();
    this.query?.dispose();
    URL.revokeObjectURL(this.#address);
  }
}

/** Its frame has a fixed height, so that nothing moves when it arrives. @param {string} key @param {Attachment} attachment */
function picture(key, attachment) {
  const state = keep(`picture ${key}`, () => new Picture(attachment));
  const { data: src, error } = state.query ?? {};
  const onclick = () => {
    state.isLarge = !state.isLarge;
    redraw();
  };
  const onerror = () => {
    state.isBroken = true;
    redraw();
  };
  const excuse = state.isBroken ? "The browser cannot show this picture." : (error?.message ?? "Loading…");
  return h(
    "div.picture",
    { class: state.isLarge ? "large" : "", mount: state.mount },
    src && !state.isBroken
      ? h(
          "button",
          { type: "button", title: "Show it larger", "aria-pressed": String(state.isLarge), onclick },
          h("img", { src, alt: attachment.name, onerror }),
        )
      : h("p.aside", null, excuse),
  );
}

/** @param {Placed} message */
export function attachments({ id, attachments = [] }) {
  const item = (/** @type {Attachment} */ attachment, /** @type {number} */ at) => {
    const saving = action(`save ${id} ${at}`);
    const label = [
      icon("down"),
      h("span.name", null, spelledOut(attachment.name)),
      h("span.aside", null, size(attachment.size)),
    ];
    return h(
      "li",
      null,
      PICTURES.includes(attachment.type) && picture(`${id} ${at}`, attachment),
      button(label, saving, () => download(attachment), { class: "chip", title: "Download" }),
      failure(saving.error),
    );
  };
  return attachments.length > 0 && h("ul.files.attached", { "aria-label": "Attachments" }, attachments.map(item));
}
