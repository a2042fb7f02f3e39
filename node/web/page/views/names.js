// How a thread, a person or a Bedo is shown wherever it is named.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { avatar } from "../lib/parts.js";
import { bedos, ownPerson, threads } from "../lib/query.js";
import { to } from "../lib/router.js";
/** @import { Bedo, Thread } from "../types.js" */

/** @param {Bedo} bedo */
export const bedoName = ({ name, id }) => name || id;

/** A person's, or a Bedo's with its own icon and colour. @param {string} name */
export const faceOf = (name) =>
  avatar(
    name,
    bedos().find(({ handle }) => handle === name),
  );

/**
 * A machine also holds its Bedos' direct threads with other people, so those name their person.
 * @param {Thread} thread
 */
export function threadTitle({ kind, title, person }) {
  if (kind === "desk") return `Desk of @${title.replace("desk:", "")}`;
  return person && person !== (ownPerson() ?? person) ? `${title} with ${person}` : title || "Untitled";
}

/** @param {Thread} thread */
export const threadMark = ({ kind, title }) =>
  kind === "direct" ? faceOf(title) : h("span.avatar.bare", null, icon(kind));

/**
 * A link to the thread whose id starts so, if this machine holds it.
 * @param {string | null | undefined} id
 * @param {string} [message]
 */
export function threadLink(id, message) {
  const thread = id ? threads().data?.threads.find((it) => it.id.startsWith(id)) : undefined;
  return thread && h("a", { href: to.thread(thread.id, message) }, threadTitle(thread));
}
