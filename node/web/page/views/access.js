// Who may join, and who may do what: join keys, grants and secrets.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { keep, redraw } from "../lib/frame.js";
import { button, failure, field, loaded, note, page, said, section, select, short } from "../lib/parts.js";
import { codeBlock } from "../lib/prose.js";
import { action, look, on, status } from "../lib/query.js";
import { until } from "../lib/time.js";
import { grantSection } from "./grants.js";
import { secretSection } from "./secrets.js";
/** @import { Invite, Machine, Operations, Role } from "../types.js" */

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

/** The node cannot show a key again. It is a secret, so only this tab keeps it. */
const LATEST_KEY = "join key";

const LIMITED_JOIN =
  "That lets this fleet give work to its Bedos, and run nothing else there without a card. " +
  "Without `--allow`, the owner and the admins can run any command on it.";

/** @param {Machine["role"]} own */
function invitation(own) {
  const roles = ROLES.slice(ROLES.findIndex(([role]) => role === own) + 1);
  if (!roles.length) return note("a guest cannot invite a machine. Ask a member or an admin for a key.", "plain");
  const state = keep("invitation", () => ({ owner: "nobody" }));
  const keys = look("invite.list", null, { when: on("machine"), every: 3000 });
  const submit = async (/** @type {(name: string) => string} */ value) => {
    const role = /** @type {Role} */ (value("role"));
    const terms = { mine: value("owner") === "mine", person: value("person") || null, role };
    const made = await call("invite", { ...terms, uses: 1, expires: value("expires") });
    sessionStorage.setItem(LATEST_KEY, JSON.stringify({ ...made, isForPerson: value("owner") === "person" }));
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
  /** @type {(Operations["invite"]["output"] & { isForPerson: boolean }) | null} */
  const made = JSON.parse(sessionStorage.getItem(LATEST_KEY) ?? "null");
  const usual = state.owner === "mine" ? roles[0][0] : "member";
  return [
    form(
      { name: "invite", action: action("invite"), verb: "Make a join key", submit },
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
        codeBlock(
          `bedo join ${made.key}${made.isForPerson ? " --allow talk --confirm" : ""}`,
          `Run this on the new machine. It joins as ${made.role}, once.`,
        ),
        made.isForPerson && h("p.aside", null, said(LIMITED_JOIN)),
        made.known_person && note(`the new machine gets every thread of ${made.person}.`),
      ),
    failure(revoking.error),
    open.length > 0 && h("ul.panel.rows", { "aria-label": "Open keys" }, open.map(row)),
  ];
}

export const accessPage = () =>
  page(
    { title: "Access", lead: "Who may join the fleet, who may ask what of a machine, and this machine's secrets." },
    section(
      "Invite a machine",
      loaded(status(), ({ machine }) => invitation(machine.role)),
    ),
    grantSection(),
    secretSection(),
  );
