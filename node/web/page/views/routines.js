// Routines, with their last run, and the buttons that run, pause and resume them.

import { manage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { badge, button, failure } from "../lib/parts.js";
import { action, bedos, board } from "../lib/query.js";
import { goUnlessLeft, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { ago, until } from "../lib/time.js";
/** @import { Routine } from "../types.js" */

/** @param {Routine[]} routines @param {{ namesBedo: boolean }} look */
export function routineList(routines, { namesBedo }) {
  const acting = action("routines");
  const row = (/** @type {Routine} */ { bedo: handle, label, clock, next, last, paused, attended }) => {
    const bedo = bedos().find((it) => it.handle === handle);
    const desk = to.desk(handle);
    /** @param {string} verb @param {() => Promise<unknown>} work */
    const control = (verb, work) => button(verb, acting, work, { class: "small", "aria-label": `${verb}: ${label}` });
    return h(
      "li.routine",
      { key: `${handle} ${label}` },
      icon("clock"),
      h(
        "div.grow",
        null,
        h("p", null, h("strong", null, label), namesBedo && ` of ${handle}`, paused && [" ", badge("paused")]),
        h(
          "p.aside",
          null,
          clock,
          !paused && (bedo?.online ? next && [" · next ", until(next)] : " · its machine is offline"),
        ),
        last && h("p.aside", null, h("a", { href: desk }, "Last run"), " ", ago(last.at), " ", badge(last.state)),
        attended && h("p.aside", null, "Its commands and edits wait for a person to answer a card."),
      ),
      bedo &&
        !isDevice &&
        h(
          "div.actions",
          null,
          control("Run now", () => {
            const go = goUnlessLeft();
            return manage(bedo.machine, { run_routine: [bedo.id, label] }).then(() => go(desk));
          }),
          control(paused ? "Resume" : "Pause", () =>
            manage(bedo.machine, { pause_routine: [bedo.id, label, !paused] }).then(() => board().refresh()),
          ),
        ),
    );
  };
  return [failure(acting.error), h("ul.panel.rows", null, routines.map(row))];
}
