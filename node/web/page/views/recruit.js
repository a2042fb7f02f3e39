// The forms that make a Bedo and change one.

import { Failure, manage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { forgetDraft, form } from "../lib/form.js";
import { keep } from "../lib/frame.js";
import { COLOURS, button, checkbox, field, loaded, note, page, select } from "../lib/parts.js";
import { action, board, machines } from "../lib/query.js";
import { goUnlessLeft, param, refine, to } from "../lib/router.js";
import { rosterNotes, sheetOf, withBedo } from "./bedo.js";
import { bedoName } from "./names.js";
import { waitingRequests } from "./requests.js";
import { LEVELS, NO_DEMAND, OFFLINE, sandboxField } from "./sandbox.js";
/** @import { Bedo, Isolation, Machine, Recruit, Sheet } from "../types.js" */

/** @typedef {Record<"name" | "job" | "charter" | "project" | "loadout" | "icon" | "colour", string>} Terms */

/** @type {Terms} */
const BLANK = { name: "", job: "", charter: "", project: "", loadout: "", icon: "", colour: "auto" };

/**
 * @param {string[]} projects
 * @param {Sheet | undefined} sheet
 * @param {Terms} terms
 */
function fields(projects, sheet, terms) {
  const loadouts = sheet?.loadouts.map(({ name, lacks }) => [name, lacks ? `${name} (not installed)` : name]) ?? [];
  /**
   * A project or a loadout can be replaced, and not taken away.
   * @param {string} now
   * @param {string} none
   * @param {string[][]} all
   */
  const choices = (now, none, all) => (all.some(([value]) => value === now) ? all : [[now, now || none], ...all]);
  return [
    field(
      "Name",
      h("input", { name: "name", value: terms.name, maxlength: 128 }),
      "Shown on the board. Its id is the default.",
    ),
    h(
      "div.pair",
      null,
      field("Icon", h("input", { name: "icon", value: terms.icon, maxlength: 16 }), "An emoji, or one or two letters."),
      field(
        "Colour",
        select({ name: "colour" }, [["auto", "Automatic"], ...COLOURS.map((name) => [name])], terms.colour),
      ),
    ),
    field(
      "Job",
      h("input", { name: "job", value: terms.job, maxlength: 512 }),
      "One line, by which people and other Bedos choose it.",
    ),
    field(
      "Instructions",
      h("textarea", { name: "charter", rows: 7 }, terms.charter),
      "It is told these in every thread.",
    ),
    h(
      "div.pair",
      null,
      field(
        "Project",
        select(
          { name: "project" },
          choices(
            terms.project,
            "None",
            projects.map((name) => [name]),
          ),
          terms.project,
        ),
        "`bedo project add` there adds one.",
      ),
      field(
        "Loadout",
        select(
          { name: "loadout" },
          choices(terms.loadout, sheet?.bedo?.program ? "Its own program" : "The first harness found", loadouts),
          terms.loadout,
        ),
        "The harness and model that it runs on.",
      ),
    ),
    sheet && !sheet.bedo?.program && kitsField(sheet),
  ];
}

/** @param {Sheet} sheet */
function kitsField({ kits, bedo }) {
  const box = (/** @type {string} */ value) =>
    h(
      "label",
      { key: value },
      h("input", { type: "checkbox", name: "kits", value, checked: bedo?.kits.includes(value) }),
      value,
    );
  const all = [...new Set([...kits, ...(bedo?.kits ?? [])])];
  return h(
    "fieldset.choices",
    null,
    h("legend.label", null, "Kits"),
    h("div", null, all.map(box)),
    h(
      "span.help",
      null,
      all.length ? "Skills and tools, besides those of its loadout." : "Its machine's settings name no kit.",
    ),
  );
}

/** Undefined if they are as before. @param {FormData} all @param {string[]} before */
function chosenKits(all, before) {
  const kits = all.getAll("kits").map(String);
  return String(kits.toSorted()) === String(before.toSorted()) ? undefined : kits;
}

/**
 * Only what differs from `before`, so that another's change to another field stays.
 * @param {(name: string) => string} value
 * @param {Terms} before
 */
function changes(value, before) {
  const changed = Object.entries(before).filter(([name, old]) => value(name) !== old.trim());
  return Object.fromEntries(changed.map(([name]) => [name, value(name)]));
}

/** Undefined leaves it as it is. @param {(name: string) => string} value */
const chosenSandbox = (value) => /** @type {Isolation | undefined} */ (value("sandbox") || undefined);

/** @param {Machine} machine */
const sandboxHelp = ({ name, sandboxes }) =>
  sandboxes.at(-1) === "none"
    ? `With a demand it takes no turns, because ${name} has no sandbox.`
    : "Each of its turns gets at least this.";

/**
 * Whether the node refused, before it sent anything, because the machine's release has no worktrees.
 * @param {unknown} error
 */
const lacksWorktrees = (error) =>
  error instanceof Failure && error.code === "INVALID_INPUT" && error.message.includes("--worktree");

/**
 * @param {string} machine
 * @param {Recruit} recruit
 */
async function save(machine, recruit) {
  const go = goUnlessLeft();
  try {
    go(to.bedo((await manage(machine, { recruit })).handle));
  } catch (error) {
    // A form that stayed would invite a second request.
    if (error instanceof Failure && error.task) go(to.task(error.task));
    else throw error;
  }
}

export function recruitPage() {
  const all = machines();
  const own = all.find((it) => it.local);
  const lead = "A Bedo is an agent that a machine keeps, with a job of its own.";
  if (!own)
    return page(
      { title: "Recruit a Bedo", lead },
      loaded(board(), () => note("this machine is not in the fleet.")),
    );
  const chosen = param("machine") || own.name;
  const machine = all.find((it) => it.name === chosen);
  const gone = new Failure({
    code: "NO_MATCH",
    message: `the machine \`${chosen}\` is not in the fleet`,
    hint: "choose another",
  });

  const submit = async (/** @type {(name: string) => string} */ value, /** @type {FormData} */ data) => {
    if (!machine) throw gone;
    const id = value("id").replace(/^@/, "").toLowerCase();
    if (machine.bedos.some((bedo) => bedo.id === id)) {
      throw new Failure({
        code: "NAME_TAKEN",
        message: `${machine.name} has a Bedo \`${id}\` already`,
        hint: "choose another id, or edit that one",
      });
    }
    const recruit = {
      id,
      is_new: true,
      ...changes(value, BLANK),
      kits: chosenKits(data, []),
      sandbox: chosenSandbox(value),
    };
    if (!value("project") || !value("worktree")) return save(machine.name, recruit);
    try {
      await save(machine.name, { ...recruit, worktree: true });
    } catch (error) {
      if (!lacksWorktrees(error)) throw error;
      await save(machine.name, recruit);
    }
  };
  const onchange = (/** @type {Event} */ event) =>
    refine({ machine: /** @type {HTMLSelectElement} */ (event.target).value });
  const places = all.map(({ name, online }) => [name, online ? name : `${name} (offline)`]);
  if (!machine) places.unshift([chosen, `${chosen} (not in the fleet)`]);
  const place = select(
    { name: "machine", onchange, ".value": chosen, "data-given": Boolean(param("machine")) },
    places,
    own.name,
  );
  return page(
    { title: "Recruit a Bedo", lead },
    waitingRequests(({ summary }) => summary.startsWith("recruit ")),
    form(
      { name: "recruit", action: action("recruit"), verb: "Recruit", submit },
      h(
        "div.pair",
        null,
        field(
          "Id",
          h("input", {
            name: "id",
            required: true,
            pattern: "@?[\\p{L}\\p{N}][\\p{L}\\p{N}_\\-]*",
            autocapitalize: "none",
            spellcheck: "false",
          }),
          "Letters, digits, - and _. Its handle is @id.machine.",
        ),
        field("Machine", place, "Without `configure` there, a card asks for it."),
      ),
      !machine && note(`${gone.message}; ${gone.hint}.`),
      fields(machine?.projects ?? [], machine && sheetOf(machine.name, null).data, BLANK),
      sandboxField([["", NO_DEMAND], ...LEVELS], sandboxHelp(machine ?? own)),
      checkbox(
        "With a project, use a worktree for each thread",
        { name: "worktree", checked: true },
        "Each thread gets its own folder and branch. A machine of release 0.1.0 has no worktrees, and uses the project's folder.",
      ),
    ),
  );
}

/**
 * @param {Bedo} bedo
 * @param {Machine} machine
 * @param {Sheet} sheet
 */
function editForm(bedo, machine, sheet) {
  const { charter = "", project, loadout } = sheet.bedo ?? {};
  const before = keep(`terms ${bedo.handle}`, () => ({
    name: bedo.name,
    job: bedo.job,
    charter,
    project: project ?? "",
    loadout: loadout ?? "",
    icon: bedo.icon ?? "",
    colour: bedo.colour ?? "auto",
  }));
  const name = `edit ${bedo.handle}`;
  const editing = action(name);
  const retire = async () => {
    if (!confirm(`Retire ${bedo.handle}? Its threads stay, and its routines end.`)) return;
    const go = goUnlessLeft();
    await manage(machine.name, { retire: bedo.id });
    go("/");
  };
  const beside = [
    h("a.button", { href: to.bedo(bedo.handle), onclick: () => forgetDraft(name) }, "Cancel"),
    bedo.id !== "chief" && button("Retire", editing, retire, { class: "danger apart" }),
  ];
  const submit = async (/** @type {(name: string) => string} */ value, /** @type {FormData} */ all) => {
    const losesProgram = sheet.bedo?.program && value("loadout") !== before.loadout;
    if (losesProgram && !confirm(`A loadout replaces the program that ${bedo.handle} runs. Go on?`)) return;
    const worktree = value("worktree") ? value("worktree") === "yes" : undefined;
    const kits = sheet.bedo?.program ? undefined : chosenKits(all, sheet.bedo?.kits ?? []);
    await save(machine.name, {
      id: bedo.id,
      is_new: false,
      ...changes(value, before),
      kits,
      worktree,
      sandbox: chosenSandbox(value),
    });
  };
  // The sheet does not say how this is set, so the form can only offer to change it.
  const worktrees = select({ name: "worktree" }, [
    ["", "Leave as it is"],
    ["yes", "One for each thread"],
    ["no", "None: work in the project's folder"],
  ]);
  // The board does not say whether a confined Bedo has the network, so no level is chosen here.
  const sandboxes = [
    ["", `Leave as it is: ${bedo.sandbox ?? "no demand"}`],
    ["none", NO_DEMAND],
    ...LEVELS,
    ...(sheet.bedo?.program ? [OFFLINE] : []),
  ];
  return form(
    { name, action: editing, verb: "Save", submit, beside },
    fields(machine.projects, sheet, before),
    field("Worktrees", worktrees),
    sandboxField(sandboxes, sandboxHelp(machine)),
  );
}

/** @param {string} handle */
export const editPage = (handle) =>
  withBedo(handle, (bedo, machine) => {
    // A form that is being filled in stays, though its machine drops out for a while.
    const sheet = sheetOf(machine.name, bedo.id);
    const show = (/** @type {Sheet} */ known) => rosterNotes(known) || editForm(bedo, machine, known);
    return page(
      { title: `Edit ${bedoName(bedo)}`, lead: bedo.handle },
      sheet.data ? show(sheet.data) : loaded(sheet, show),
    );
  });
