// The audit log: what was asked of a machine, and what allowed it.

import { manage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { badge, button, empty, failure, listed, loaded, page, rows, select, short, spelledOut } from "../lib/parts.js";
import { action, look, machines, on, ownName } from "../lib/query.js";
import { param, refine } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { whole } from "../lib/time.js";
/** @import { Audit, AuditEntry } from "../types.js" */

const PAGE = 100;
/** Another machine sends no more than this. */
const MOST_ELSEWHERE = 500;

/** @param {AuditEntry} entry */
function basis({ allowed_by, grants, approver, needs }) {
  if (allowed_by === "grant") return `allowed by the grant ${listed(grants.map(short))}`;
  if (allowed_by === "approval") return `approved on ${approver}`;
  if (allowed_by === "operator") return "this machine's own request";
  return allowed_by ? `allowed by ${allowed_by}` : needs && `needs ${needs}`;
}

/** @param {AuditEntry} entry */
function row(entry) {
  const { task, at, asker, bedo, on_behalf_of, summary, permissions, state, error } = entry;
  const behalf = on_behalf_of.filter((machine) => machine !== asker);
  const who = (bedo ? `@${bedo}.${asker}` : asker) + (behalf.length ? ` for ${listed(behalf)}` : "");
  const permission = (/** @type {AuditEntry["permissions"][number]} */ { summary, allowed, why }) =>
    h(
      "p.aside",
      null,
      allowed ? "Allowed " : "Refused ",
      h("code", null, spelledOut(summary.split("\n")[0])),
      ` (${why})`,
    );
  return h(
    "li.entry",
    { key: task },
    h(
      "div.grow",
      null,
      h("p.command.summary", null, spelledOut(summary)),
      h("p.aside", null, [who, basis(entry), whole(at)].filter(Boolean).join(" · ")),
      error && h("p.aside", null, error),
      permissions.map(permission),
    ),
    badge(state),
  );
}

/** @param {Audit} audit */
const entries = ({ entries }) =>
  rows(entries.toReversed(), row, empty("plan", "No entries", "Nothing has been asked of it yet."));

function ownLog() {
  const last = Math.min(Math.max(Math.floor(Number(param("last"))) || PAGE, PAGE), 100 * PAGE);
  const onclick = () => refine({ last: String(last + PAGE) });
  return loaded(look("audit", { last }, { when: on("task"), every: 15_000, pause: 500 }), (audit) => [
    entries(audit),
    audit.entries.length >= last && h("div.actions", null, h("button", { type: "button", onclick }, "Earlier entries")),
  ]);
}

/**
 * Each reading is a task that the machine logs and may raise a card for, so it needs a click.
 * @param {string} machine
 */
function otherLog(machine) {
  const state = keep(`audit of ${machine}`, () => ({ audit: /** @type {Audit | undefined} */ (undefined) }));
  const asking = action(`audit of ${machine}`);
  const ask = async () => (state.audit = await manage(machine, { show: { audit: { last: MOST_ELSEWHERE } } }));
  const help = h("span.help", null, "It needs the right logs there, and shows the last 500 entries.");
  return [
    h("div.actions", null, button(`Ask ${machine}`, asking, ask), help),
    failure(asking.error),
    state.audit && entries(state.audit),
  ];
}

export function auditPage() {
  const machine = (!isDevice && param("machine")) || ownName();
  const onchange = (/** @type {Event} */ event) =>
    refine({ machine: /** @type {HTMLSelectElement} */ (event.target).value });
  const choice =
    !isDevice &&
    select(
      { "aria-label": "Machine", onchange, ".value": machine },
      machines().map(({ name }) => [name]),
    );
  return page(
    { title: "Audit", lead: "What was asked of a machine, by whom, and what allowed it.", actions: choice },
    machine && machine !== ownName() ? otherLog(machine) : ownLog(),
  );
}
