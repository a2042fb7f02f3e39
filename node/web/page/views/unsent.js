// A thread's messages that are on their way to the node, or that it has refused.

import { h } from "../lib/dom.js";
import { discard, retry, unsent } from "../lib/outbox.js";
import { note, plural, said } from "../lib/parts.js";
/** @import { Unsent } from "../lib/outbox.js" */

/** @param {string} label @param {() => void} onclick */
const control = (label, onclick) => h("button.small", { type: "button", onclick }, label);

/** @param {Unsent} message @param {(message: Unsent) => void} edit */
function row(message, edit) {
  const { key, line, files, refusal } = message;
  const words = [
    h("strong", null, refusal ? "Not sent: " : "Not confirmed. "),
    refusal
      ? said(`${refusal.message}; ${refusal.hint}.`)
      : "It is sent as soon as the node answers, and posted only once.",
    h("p.clipped.line", null, line, files.length > 0 && ` (${plural(files.length, "file")})`),
    h(
      "div.actions",
      null,
      refusal && [control("Try again", () => retry(key)), control("Edit", () => edit(message))],
      control(refusal ? "Discard" : "Stop trying", () => discard(key)),
    ),
  ];
  return h("li", { key }, note(words, "bad"));
}

/** @param {string} thread @param {(message: Unsent) => void} edit */
export function unsentRows(thread, edit) {
  const all = unsent().filter((message) => message.thread === thread);
  const stuck = all.filter(({ isStalled, refusal }) => isStalled || refusal);
  return [
    all.length > stuck.length && h("p.aside.sending", null, `Sending ${all.length - stuck.length}…`),
    stuck.length > 0 &&
      h(
        "ul.unsent",
        { "aria-label": "Not sent" },
        stuck.map((message) => row(message, edit)),
      ),
  ];
}
