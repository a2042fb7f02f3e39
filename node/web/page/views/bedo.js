// A Bedo's card.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { avatar, empty, facts, loaded, note, page, plural, said, section } from "../lib/parts.js";
import { bedos, board, look, machines, on, ownName } from "../lib/query.js";
import { address, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { activity, presence, statusLine } from "./board.js";
import { bedoName } from "./names.js";
import { waitingRequests } from "./requests.js";
import { routineList } from "./routines.js";
import { usageOf, usageWords } from "./usage.js";
/** @import { Bedo, Machine, Sheet } from "../types.js" */
/** @import { Page } from "../lib/parts.js" */

/**
 * What only its own machine knows.
 * @param {string} machine
 * @param {string | null} bedo
 */
export const sheetOf = (machine, bedo) => look("bedo.sheet", { machine, bedo }, { when: on("machine"), every: 5000 });

/**
 * @param {string} handle
 * @param {(bedo: Bedo, machine: Machine) => Page} show
 */
export function withBedo(handle, show) {
  const fitting = bedos().filter((it) => [it.handle, `@${it.id}`].includes(handle.toLowerCase()));
  const bedo = fitting.length === 1 ? fitting[0] : undefined;
  const machine = machines().find((it) => it.name === bedo?.machine);
  if (bedo && machine) return show(bedo, machine);
  const advice = "It may have retired, or its machine may have left the fleet.";
  return page(
    { title: handle },
    loaded(board(), () => empty("bike", "No such Bedo", advice, h("a.button", { href: "/" }, "Go to the board"))),
  );
}

/** @param {Sheet} sheet */
export function rosterNotes({ bedo, roster_warnings }) {
  const declared =
    "the roster file declares this Bedo, so it is changed there. `bedo config get roster` on its machine names the file.";
  return bedo?.declared && [note(declared, "plain"), roster_warnings.map((warning) => note(warning))];
}

/** @param {Bedo} bedo */
function routines(bedo) {
  if (!bedo.routines.length) {
    return h(
      "p.aside",
      null,
      said(`None yet. Ask its Chief, or run \`bedo routine add ${bedo.handle} LABEL --every 1d --goal TEXT\`.`),
    );
  }
  return routineList(bedo.routines, { namesBedo: false });
}

/** @param {Bedo} bedo */
function usage({ handle, machine }) {
  const used = usageOf("24h").data?.bedos.find((it) => it.handle === handle);
  if (!used) return null;
  const scope = machine === ownName() ? "In the last 24 hours" : "In the last 24 hours, in this machine's threads";
  return [[plural(used.turns, "turn"), usageWords(used)].filter(Boolean).join(" · "), h("p.aside", null, scope)];
}

/** @param {string} handle */
export const bedoPage = (handle) =>
  withBedo(handle, (bedo, machine) => {
    const sheet = sheetOf(bedo.machine, bedo.id);
    const own = sheet.data?.bedo;
    const isInTerminal = bedo.origin === "registered" || bedo.origin === "spawned";
    const actions = [
      h("a.button.primary", { href: to.thread(bedo.handle) }, icon("threads"), "Message"),
      h("a.button", { href: to.desk(bedo.handle) }, icon("desk"), "Open desk"),
      h("a.button", { href: address("/handoff", { to: bedo.handle }) }, icon("handoff"), "Hand off work"),
      own &&
        !own.declared &&
        !isInTerminal &&
        !isDevice &&
        h("a.button", { href: `${to.bedo(bedo.handle)}/edit` }, "Edit"),
    ];
    const instructions = sheet.error
      ? note(`${sheet.error.message}; ${sheet.error.hint}.`, "plain")
      : loaded(sheet, () =>
          own?.charter
            ? h("div.panel.charter", null, own.charter)
            : h("p.aside", null, "None. It goes by its job alone."),
        );
    return page(
      {
        title: bedoName(bedo),
        lead: [bedo.handle, activity(bedo)],
        mark: avatar(bedo.handle, bedo),
      },
      h("div.actions", null, actions),
      waitingRequests((task) => task.machine === bedo.machine && task.summary.split(/\s/).includes(`@${bedo.id}`)),
      sheet.data && rosterNotes(sheet.data),
      h(
        "div.panel",
        null,
        facts([
          ["Job", bedo.job || "Not given"],
          ["Status", bedo.status && statusLine(bedo)],
          ["Machine", [h("a", { href: address("/", { q: machine.name }) }, machine.name), presence(machine)]],
          ["Runs", isInTerminal && "In a terminal, and takes its work from an inbox"],
          ["Project", !isInTerminal && own && (own.project ?? own.folder ?? "None: it gets a folder for each thread")],
          [
            "Loadout",
            !isInTerminal && (bedo.loadout ?? said(`None. \`bedo loadouts\` on ${machine.name} says what to install.`)),
          ],
          ["Kits", own?.kits.join(", ")],
          ["Program", own?.program && h("code", null, own.program)],
          ["Sandbox", bedo.sandbox && `At least ${bedo.sandbox}`],
          ["Usage", usage(bedo)],
        ]),
      ),
      !isInTerminal && section("Instructions", instructions),
      section("Routines", routines(bedo)),
    );
  });
