// How a thread is shown wherever it is named.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { avatar } from "../lib/parts.js";
import { threads } from "../lib/query.js";
import { to } from "../lib/router.js";
/** @import { Thread } from "../types.js" */

/** @param {Thread} thread */
export const threadTitle = ({ kind, title }) =>
  kind === "desk" ? `Desk of @${title.replace("desk:", "")}` : title || "Untitled";

/** @param {Thread} thread */
export const threadMark = ({ kind, title }) =>
  kind === "direct" ? avatar(title) : h("span.avatar.bare", null, icon(kind));

/**
 * A link to the thread whose id starts so, if this machine holds it.
 * @param {string | null | undefined} id
 * @param {string} [message]
 */
export function threadLink(id, message) {
  const thread = id ? threads().data?.threads.find((it) => it.id.startsWith(id)) : undefined;
  return thread && h("a", { href: to.thread(thread.id, message) }, threadTitle(thread));
}
