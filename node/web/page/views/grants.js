// Grants: the list, and the form that makes one.

import { Failure, call, once } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { keep, redraw } from "../lib/frame.js";
import { badge, button, empty, failure, field, listed, loaded, note, said, section, select } from "../lib/parts.js";
import { action, look, machines, on, ownName } from "../lib/query.js";
import { until } from "../lib/time.js";
import { LEVELS, NO_DEMAND, OFFLINE, sandboxField, sandboxTerms, sandboxWords } from "./sandbox.js";
/** @import { Query } from "../lib/query.js" */
/** @import { Grant, NewGrant, Operations, Right } from "../types.js" */

const RIGHTS = [
  ["talk", "Message its Bedos, and hand them work"],
  ["exec", "Run commands"],
  ["code", "Bring code, whose hooks can run anything"],
  ["configure", "Change settings, and recruit"],
  ["logs", "Read its logs"],
  ["maintain", "Restart its node"],
  ["forward", "Connect to its loopback ports"],
];
const LIFETIMES = [
  ["1h", "An hour"],
  ["8h", "8 hours"],
  ["1d", "A day"],
  ["7d", "A week"],
];
/** No machine can have this name. */
const EVERYWHERE = "*";

function rightsField() {
  const box = (/** @type {string[]} */ [value, title]) =>
    h("label", { title }, h("input", { type: "checkbox", name: "allow", value }), value);
  return h("fieldset.choices", null, h("legend.label", null, "Rights"), h("div", null, RIGHTS.map(box)));
}

/** @param {(name: string) => string} value @param {FormData} all @returns {NewGrant} */
function grantTerms(value, all) {
  const allow = /** @type {Right[]} */ (all.getAll("allow"));
  if (!allow.length)
    throw new Failure({ code: "INVALID_INPUT", message: "a grant needs a right", hint: "choose at least one" });
  const isEverywhere = value("on") === EVERYWHERE;
  return {
    to: value("to"),
    allow,
    on: isEverywhere ? [] : [value("on")],
    on_all: isEverywhere,
    commands: value("commands")
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean),
    ports: (value("ports").match(/\d+/g) ?? []).map(Number),
    expires: value("expires"),
    delegate: false,
    ...sandboxTerms(value("sandbox")),
  };
}

/** @param {Query<Operations["grants"]["output"]>} query */
function grantForm(query) {
  const others = machines().filter(({ local }) => !local);
  const state = keep("new grant", () => ({
    to: "",
    /** Undefined until the person chooses. */
    sandbox: /** @type {string | undefined} */ (undefined),
    made: /** @type {Grant | undefined} */ (undefined),
  }));
  if (!others.length) return null;

  const choose = (/** @type {"to" | "sandbox"} */ name) => (/** @type {Event} */ event) => {
    state[name] = /** @type {HTMLSelectElement} */ (event.target).value;
    redraw();
  };
  const submit = async (/** @type {(name: string) => string} */ value, /** @type {FormData} */ all) => {
    state.made = undefined;
    const request = grantTerms(value, all);
    state.made = await once("grant", request, (key) => call("grant.new", request, key));
    query.refresh();
  };
  const isForGuest = others.some(({ name, role }) => name === state.to && role === "guest");
  const why = isForGuest
    ? "Confined is advised for a guest, because guarded work can still use the files and ssh keys of the machine's user."
    : "A machine that lacks this sandbox declines the task.";
  const holders = [["", "Choose…"], ...others.map(({ name, role }) => [name, `${name} (${role})`])];
  const places = [...machines().map(({ name }) => [name]), [EVERYWHERE, "Every machine"]];
  const { made } = state;
  const isActive = query.data?.grants.some(({ id, state }) => id === made?.id && state === "active");
  return [
    form(
      {
        name: "grant",
        action: action("new grant"),
        verb: "Make a grant",
        submit,
        props: { "aria-label": "Make a grant" },
      },
      h(
        "div.pair",
        null,
        field("Holder", select({ name: "to", required: true, onchange: choose("to") }, holders)),
        field("Holds on", select({ name: "on" }, places, ownName())),
        field("Lasts", select({ name: "expires" }, LIFETIMES, "8h")),
      ),
      rightsField(),
      field(
        "Only these commands",
        h("textarea.command", { name: "commands", rows: 2, spellcheck: "false", autocapitalize: "none" }),
        "One pattern on each line, such as `cargo test ...`. With none, `exec` covers any command.",
      ),
      field(
        "Only these ports",
        h("input", { name: "ports", inputmode: "numeric", pattern: "[0-9, ]*" }),
        "With commas between them. With none, `forward` reaches any port.",
      ),
      sandboxField([["", NO_DEMAND], ...LEVELS, OFFLINE], why, {
        ".value": state.sandbox ?? (isForGuest ? "confined" : ""),
        onchange: choose("sandbox"),
      }),
    ),
    // It can start with a machine's name, which must not get a capital.
    isActive && made?.advice && note(said(made.advice)),
  ];
}

export function grantSection() {
  const query = look("grants", { all: false }, { when: on("machine", "task"), every: 2000 });
  const revoking = action("revoke grant");
  const row = (/** @type {Grant} */ grant) => {
    const { id, from, to, allow, uses, used, state } = grant;
    const isLocal = grant.revocable === "here" && grant.on?.length !== 1;
    const limits = [
      grant.bedo && `only @${grant.bedo}`,
      grant.project && `only in ${grant.project}`,
      uses && (used === null ? `${uses} uses` : `used ${used} of ${uses}`),
      sandboxWords(grant),
      grant.delegate && "may be passed on",
    ];
    const revoke = async () => {
      const question = isLocal
        ? `Revoke the grant to ${to} on this machine only? It will still work on the others that it is for.`
        : `Revoke the grant to ${to}? That is final, and each machine stops honouring it when it hears of this.`;
      if (confirm(question)) await call("grant.revoke", { id }).then(() => query.refresh());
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
        grant.ports?.map((port) => h("p.aside", null, `only port ${port}`)),
        h(
          "p.aside",
          null,
          [`From ${from}`, ...limits].filter(Boolean).join(" · "),
          state === "active" && [" · ends ", until(grant.expires)],
        ),
        grant.note && note(`${grant.note}.`),
      ),
      state === "active" && grant.revocable
        ? button(isLocal ? "Revoke here" : "Revoke", revoking, revoke, {
            class: "small danger",
            "aria-label": `Revoke the grant to ${to}`,
          })
        : badge(grant.revoked_on && grant.note ? "partly revoked" : state),
    );
  };
  const how =
    "A grant lets a machine do more than its role does. `bedo grant new` can also limit one to a Bedo, a project or a number of uses.";
  return section(
    "Grants",
    failure(revoking.error),
    loaded(query, ({ grants }) =>
      grants.length
        ? [h("ul.panel.rows", null, grants.map(row)), h("p.aside", null, said(how))]
        : empty("access", "No grants", how),
    ),
    grantForm(query),
  );
}
