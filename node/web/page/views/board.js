// The Fleet board: a tile for each machine, with its Bedos under it.

import { h } from "../lib/dom.js";
import { memo } from "../lib/frame.js";
import { bike, icon, platformIcon } from "../lib/icons.js";
import { avatar, badge, empty, loaded, note, page, plural, said, unseen } from "../lib/parts.js";
import { bedos, board, look, machines, on, status } from "../lib/query.js";
import { address, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { ago, span, until } from "../lib/time.js";
import { distinct, filters, matches, platformName } from "./board-filters.js";
import { bedoName } from "./names.js";
import { waitingRequests } from "./requests.js";
/** @import { Bedo, Machine } from "../types.js" */

/** @param {Machine} machine */
function linkWords({ local, linked, online, link }) {
  if (local) return "this machine";
  if (!link) return linked ? "linked" : online && "seen by others";
  const route = link.kind === "relayed" && link.via ? `relayed by ${link.via}` : link.kind;
  const trip = link.rtt_ms !== null && `${link.rtt_ms < 1 ? "<1" : Math.round(link.rtt_ms)} ms`;
  return [route, link.transport?.toUpperCase(), trip].filter(Boolean).join(" · ");
}

/** @param {Machine} machine */
export function presence({ online, last_seen }) {
  const gone = last_seen ? ["offline for ", span(last_seen)] : "offline";
  return h(
    "span.presence",
    null,
    h("span.dot", { class: online ? "on" : "" }),
    online ? "online" : h("span", null, gone),
  );
}

/** Its status line with its age, or else its job. @param {Bedo} bedo */
export function statusLine({ status, status_at, job }) {
  if (!status) return h("p.line.job", null, job);
  return h("p.line", null, h("bdi", null, status), status_at && h("span.age", null, " · ", ago(status_at)));
}

/** A Bedo that a card holds up is shown as waiting, even if its turn still runs. @param {Bedo} bedo */
export const activity = ({ waiting, working }) => (waiting ? badge("waiting") : working && bike());

/** @param {Bedo} bedo */
function bedoRow(bedo) {
  const routine = (/** @type {Bedo["routines"][number]} */ { label, clock, next, last, paused }) =>
    h(
      "li",
      { key: label, title: clock },
      icon("clock"),
      h("span.label", null, label),
      last && last.state !== "completed" && h("span", { title: "Its last run" }, badge(last.state)),
      paused ? badge("paused") : next && bedo.online ? until(next) : h("span", null, clock),
    );
  return h(
    "li.bedo",
    { key: bedo.id },
    avatar(bedo.handle, bedo),
    h(
      "div.about",
      null,
      h(
        "div.names",
        null,
        h("a", { href: to.bedo(bedo.handle) }, bedoName(bedo)),
        bedo.name !== bedo.id && h("span.id", null, `@${bedo.id}`),
        activity(bedo),
      ),
      statusLine(bedo),
      bedo.routines.length > 0 && h("ul.routines", { "aria-label": "Routines" }, bedo.routines.map(routine)),
    ),
  );
}

/** Its strongest sandbox. A machine that has not described itself yet has no version. @param {Machine} machine */
function sandboxMark({ sandboxes, version, local }) {
  const strongest = sandboxes.at(-1);
  if (!version || !strongest) return null;
  if (strongest !== "none")
    return h("span.badge", { title: "The strongest sandbox that it can give" }, `sandbox: up to ${strongest}`);
  const title = `Its tasks can read its key. ${local ? "" : "Run bedo doctor there to see why."}`.trim();
  return h("span.badge.wait", { title }, "no sandbox");
}

/**
 * @param {Machine} machine
 * @param {{ isBehind: boolean, versionsDiffer: boolean }} marks
 */
function tile(machine, { isBehind, versionsDiffer }) {
  const { name, platform, harnesses, tools, version, running } = machine;
  const found = `Harnesses: ${harnesses.join(", ") || "none"}\nTools: ${tools.join(", ") || "none"}`;
  const system = machine.wsl ? "Linux on Windows" : platformName(platform);
  const owner = `Role: ${machine.role}${machine.person === name ? "" : `. It belongs to ${machine.person}`}`;
  const marks = [
    running > 0 && h("span.badge.busy", null, `${running} running`),
    isBehind && h("span.badge.wait", { title: "It lacks 100 or more messages of your threads" }, "far behind"),
    versionsDiffer &&
      machine.online &&
      h("span.badge.wait", { title: "The machines that are online run different versions" }, "versions differ"),
    sandboxMark(machine),
    machine.keeper && h("span.badge", { title: "It holds sealed mail for machines that are away" }, "keeper"),
    machine.relay && h("span.badge", { title: "It carries links between machines that cannot meet" }, "relay"),
    machine.tags.map((tag) => h("a.tag", { key: tag, href: address("/", { tag }) }, unseen("tag "), tag)),
  ];
  return h(
    "article.panel.tile",
    { key: machine.id, class: machine.online ? "" : "away", "aria-label": name },
    h(
      "header",
      null,
      h("span.platform", { title: found }, platformIcon(machine)),
      h(
        "div.titles",
        null,
        h("h2", null, name),
        h("p", null, [system, machine.arch, version && `v${version}`].filter(Boolean).join(" · ")),
      ),
      presence(machine),
    ),
    h("div.marks", null, marks),
    machine.local &&
      machine.sandboxes.at(-1) === "none" &&
      h(
        "p.aside.caveat",
        null,
        said("Tasks here can read this machine's key. `bedo doctor` says why, and gives the cure."),
      ),
    h("ul.bedos", { "aria-label": "Bedos" }, machine.bedos.map(bedoRow)),
    h(
      "footer",
      null,
      h(
        "details",
        null,
        h("summary", null, `${harnesses.join(", ") || "no harness"} · ${plural(tools.length, "tool")}`),
        h("p", null, tools.join(", ") || "None of the known tools is on its PATH."),
        h("p", null, owner),
      ),
      h("span.route", null, linkWords(machine)),
    ),
  );
}

/** @param {Machine[]} all */
function tiles(all) {
  const behind = look("fleet.behind", null, { when: on("machine"), every: 5000 }).data ?? [];
  const versionsDiffer = distinct(all.filter((it) => it.online).map((it) => it.version)).length > 1;
  const rank = (/** @type {Machine} */ machine) => (machine.local ? 0 : 1);
  const shown = all.filter(matches).sort((a, b) => rank(a) - rank(b));
  if (!shown.length) {
    return empty(
      "search",
      "No machine matches",
      "Try fewer words, or fewer filters.",
      h("a.button", { href: "/" }, "Clear the filters"),
    );
  }
  const cached = (/** @type {Machine} */ machine) => {
    const isBehind = behind.includes(machine.id);
    // Each answer of the node's says anew when an online machine was last seen.
    const looks = JSON.stringify({ ...machine, last_seen: machine.online || machine.last_seen });
    return memo(`tile ${machine.id}`, [looks, isBehind, versionsDiffer], () =>
      tile(machine, { isBehind, versionsDiffer }),
    );
  };
  return h(
    "div.tiles",
    null,
    shown.map(cached),
    all.length === 1 &&
      !isDevice &&
      empty(
        "fleet",
        "A fleet of one",
        "Add a machine, and work can go wherever it runs best.",
        h("a.button", { href: "/access" }, "Invite a machine"),
      ),
  );
}

/** The fleet in one line. */
export function summary() {
  const all = machines();
  const working = bedos().filter((bedo) => bedo.working && !bedo.waiting).length;
  const waiting = bedos().filter((bedo) => bedo.waiting).length;
  const online = `${all.filter((machine) => machine.online).length} of ${plural(all.length, "machine")} online`;
  const outbox = status().data?.outbox ?? 0;
  const parts = [
    online,
    working > 0 && `${plural(working, "Bedo")} at work`,
    waiting > 0 && `${plural(waiting, "Bedo")} waiting for a person`,
    outbox > 0 && `${plural(outbox, "record")} in the outbox`,
  ];
  return all.length > 0 && parts.filter(Boolean).join(" · ");
}

export function boardPage() {
  const all = machines();
  const warnings = status().data?.warnings ?? [];
  const actions = [
    h("a.button", { href: "/royale" }, icon("flag"), "Walk through"),
    !isDevice && h("a.button", { href: "/access" }, icon("plus"), "Invite a machine"),
    !isDevice && h("a.button.primary", { href: "/recruit" }, icon("plus"), "Recruit a Bedo"),
  ];
  return page(
    { title: "Fleet", lead: summary(), actions, wide: true },
    warnings.map((warning) => note(warning)),
    waitingRequests(() => true),
    filters(all),
    loaded(board(), () => tiles(all)),
  );
}
