// Who may join, and who may do what: join keys and grants.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, redraw } from "../lib/frame.js";
import {
  badge,
  button,
  empty,
  failure,
  field,
  form,
  listed,
  loaded,
  note,
  page,
  said,
  section,
  select,
  short,
} from "../lib/parts.js";
import { codeBlock } from "../lib/prose.js";
import { action, look, on, status } from "../lib/query.js";
import { until } from "../lib/time.js";
/** @import { Grant, Invite, Machine, Operations, Role } from "../types.js" */

const OWNERS = [
  ["nobody", "Nobody's: a server"],
  ["mine", "Mine"],
  ["person", "Another person's"],
];
/** From the highest down. A machine gives only those below its own. */
const ROLES = [
  ["admin", "Admin: every right"],
  ["member", "Member: talks to Bedos"],
  ["guest", "Guest: only what is granted"],
];
const LIFETIMES = [
  ["1h", "An hour"],
  ["1d", "A day"],
  ["7d", "A week"],
];

/** @param {Machine["role"]} own */
function invitation(own) {
  const roles = ROLES.slice(ROLES.findIndex(([role]) => role === own) + 1);
  if (!roles.length) return note("a guest cannot invite a machine. Ask a member or an admin for a key.", "plain");
  const state = keep("invitation", () => ({
    owner: "nobody",
    made: /** @type {Operations["invite"]["output"] | undefined} */ (undefined),
  }));
  const keys = look("invite.list", null, { when: on("machine"), every: 3000 });
  const submit = async (/** @type {(name: string) => string} */ value) => {
    const role = /** @type {Role} */ (value("role"));
    const terms = { mine: value("owner") === "mine", person: value("person") || null, role };
    state.made = await call("invite", { ...terms, uses: 1, expires: value("expires") });
    keys.refresh();
  };
  const onchange = (/** @type {Event} */ event) => {
    state.owner = /** @type {HTMLSelectElement} */ (event.target).value;
    redraw();
  };
  const revoking = action("revoke key");
  const row = (/** @type {Invite} */ { id, role, person, uses, used, expires }) =>
    h(
      "li",
      { key: id },
      h(
        "div.grow",
        null,
        h("strong", null, `Key ${short(id)}`),
        h(
          "p.aside",
          null,
          `${role}${person ? `, for ${person}` : ""} · used ${used} of ${uses} · ends `,
          until(expires),
        ),
      ),
      button("Revoke", revoking, () => call("invite.revoke", { id }).then(() => keys.refresh()), {
        class: "small danger",
        "aria-label": `Revoke key ${short(id)}`,
      }),
    );

  const open = keys.data?.invites.filter((key) => key.state === "open") ?? [];
  const { made } = state;
  const usual = state.owner === "mine" ? roles[0][0] : "member";
  return [
    form(
      { action: action("invite"), verb: "Make a join key", submit },
      h(
        "div.pair",
        null,
        field("Whose machine", select({ name: "owner", onchange }, OWNERS)),
        state.owner === "person" && field("Their name", h("input", { name: "person", required: true })),
        field("Role", select({ key: usual, name: "role" }, roles, usual)),
        field("The key works for", select({ name: "expires" }, LIFETIMES)),
      ),
    ),
    made &&
      open.some(({ id }) => id === made.id) &&
      h(
        "div.key",
        { role: "status" },
        codeBlock(`bedo join ${made.key}`, `Run this on the new machine. It joins as ${made.role}, once.`),
        made.known_person && note(`the new machine gets every thread of ${made.person}.`),
      ),
    failure(revoking.error),
    open.length > 0 && h("ul.panel.rows", { "aria-label": "Open keys" }, open.map(row)),
  ];
}

function grants() {
  const query = look("grants", { all: false }, { when: on("machine", "task"), every: 2000 });
  const revoking = action("revoke grant");
  const row = (/** @type {Grant} */ grant) => {
    const { id, from, to, allow, uses, used, state } = grant;
    const limits = [
      grant.bedo && `only @${grant.bedo}`,
      grant.project && `only in ${grant.project}`,
      uses && (used === null ? `${uses} uses` : `used ${used} of ${uses}`),
      grant.delegate && "may be passed on",
    ];
    const revoke = async () => {
      if (confirm(`Revoke the grant to ${to}? That is final.`))
        await call("grant.revoke", { id }).then(() => query.refresh());
    };
    return h(
      "li",
      { key: id },
      h(
        "div.grow",
        null,
        h(
          "p",
          null,
          h("strong", null, to),
          " holds ",
          h("code", null, allow.join(", ")),
          ` on ${grant.on ? listed(grant.on) : "every machine"}`,
        ),
        grant.commands.map((pattern) => h("p.aside", null, "only ", h("code", null, pattern))),
        h(
          "p.aside",
          null,
          [`From ${from}`, ...limits].filter(Boolean).join(" · "),
          state === "active" && [" · ends ", until(grant.expires)],
        ),
        grant.note && note(`${grant.note}.`),
      ),
      state === "active"
        ? button("Revoke", revoking, revoke, { class: "small danger", "aria-label": `Revoke the grant to ${to}` })
        : badge(grant.revoked_on && grant.note ? "partly revoked" : state),
    );
  };
  const how = "`bedo grant new --to MACHINE --allow exec --on MACHINE` lets a machine do more than its role does.";
  return section(
    "Grants",
    failure(revoking.error),
    loaded(query, ({ grants }) =>
      grants.length
        ? [h("ul.panel.rows", null, grants.map(row)), h("p.aside", null, said(how))]
        : empty("access", "No grants", how),
    ),
  );
}

export const accessPage = () =>
  page(
    { title: "Access", lead: "Who may join the fleet, and who may ask what of a machine." },
    section(
      "Invite a machine",
      loaded(status(), ({ machine }) => invitation(machine.role)),
    ),
    grants(),
  );
