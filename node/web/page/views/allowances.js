// Standing allowances: approvals that also cover later requests.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { button, failure, section, spelledOut } from "../lib/parts.js";
import { action, look, on } from "../lib/query.js";
import { until } from "../lib/time.js";
import { threadLink } from "./names.js";
/** @import { Allowance, CardKind } from "../types.js" */

/** The pattern with which an edit's card allows all edits within the agent's folder. */
export const ALL_EDITS = "edits";

/** @param {CardKind | undefined} kind @param {string | null | undefined} pattern */
export function covered(kind, pattern) {
  if (kind === "edit" && pattern === ALL_EDITS) return "all edits in the workspace";
  return pattern ? ["commands like ", h("code", null, spelledOut(pattern))] : "repeats of the same request";
}

/** @param {Allowance} allowance */
function row({ id, machine, thread, bedo, kind, pattern, summary, by, until: end }) {
  const ending = action(`end ${id}`);
  const state = keep(`ended ${id}`, () => ({ isSent: false }));
  const revoke = async () => {
    await call("allowance.revoke", id);
    state.isSent = true;
  };
  const place = threadLink(thread);
  return h(
    "li",
    { key: id },
    h(
      "div.grow",
      null,
      h("p", null, "Allows ", covered(kind, pattern)),
      !pattern && h("p.command.clipped", { title: summary }, spelledOut(summary)),
      h(
        "p.aside",
        null,
        bedo ? `For ${bedo} on ${machine}` : `On ${machine}`,
        place && [" · in ", place],
        by && ` · given on ${by}`,
        " · ends ",
        until(end),
      ),
      state.isSent && h("p.aside", { role: "status" }, `It holds until ${machine} hears that you have ended it.`),
      failure(ending.error),
    ),
    !state.isSent && button("End", ending, revoke, { class: "small" }),
  );
}

export function allowanceSection() {
  const { data, error } = look("allowances", null, { when: on("card", "machine"), every: 15_000 });
  const rows = data?.allowances.map(row) ?? [];
  const list = rows.length > 0 && h("ul.panel.rows", { "aria-label": "Standing allowances" }, rows);
  return (error || list) && section("Standing allowances", failure(error), list);
}
