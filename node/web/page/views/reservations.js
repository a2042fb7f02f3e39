// The paths of repositories that people and Bedos have reserved.

import { h } from "../lib/dom.js";
import { badge, empty, loaded, page, rows, section } from "../lib/parts.js";
import { look, on } from "../lib/query.js";
import { ago, until } from "../lib/time.js";
import { faceOf } from "./names.js";
/** @import { Reservation } from "../types.js" */

/** @param {Reservation} reservation */
function row({ scope, holder, machine, work, since, expires, stale }) {
  const who = holder.startsWith("@") ? holder : `${holder} on ${machine}`;
  const end = stale ? ["ran out ", ago(expires), ", and was not released"] : ["ends ", until(expires)];
  return h(
    "li",
    { key: `${holder} ${machine} ${scope}` },
    faceOf(holder),
    h(
      "div.grow",
      null,
      h("p", null, h("code", null, scope), work && ` for ${work}`),
      h("p.aside", null, who, " · taken ", ago(since), " · ", end),
    ),
    stale && badge("stale"),
  );
}

export function reservationsPage() {
  const lists = (/** @type {{ reservations: Reservation[] }} */ { reservations }) => {
    const repositories = [...new Set(reservations.map(({ repo }) => repo))].sort();
    const of = (/** @type {string} */ name) => reservations.filter(({ repo }) => repo === name);
    if (repositories.length) return repositories.map((name) => section(name, rows(of(name), row, null)));
    return empty("lock", "Nothing is reserved", "`bedo reserve PATH` tells others that you are working there.");
  };
  return page(
    { title: "Reservations", lead: "Who is working on which paths, as far as this machine has heard." },
    // A reservation raises no event.
    loaded(look("reservations", null, { when: on("machine"), every: 3000 }), lists),
  );
}
