// Notifications: those of this browser, and the targets to which a machine sends them.

import { Failure, call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import {
  button,
  checkbox,
  failure,
  field,
  loaded,
  note,
  page,
  plural,
  rows,
  section,
  select,
  short,
} from "../lib/parts.js";
import { action, look, machines, on, ownName } from "../lib/query.js";
import { isDevice } from "../lib/site.js";
import { ago } from "../lib/time.js";
import { alertButton, permission } from "./alerts.js";
/** @import { Occasion, Target, TargetFormat } from "../types.js" */

const PERMISSIONS = {
  granted: "While this page is open, the browser notifies you of cards, ended work and mentions.",
  denied: "The browser blocks this page's notifications. Its settings for this site can allow them.",
  default: "The browser can notify you of cards, ended work and mentions while this page is open.",
  none: "This browser has no notifications. On an iPhone, add the page to the Home Screen first.",
};
const FORMATS = [
  ["", "By the host's name, else JSON"],
  ["ntfy", "ntfy"],
  ["slack", "Slack-style webhook"],
  ["json", "JSON"],
];
const OCCASIONS = ["card", "failed", "finished", "mention"];

/** @param {Target} target @param {() => void} refresh */
function row({ id, machine, format, on, with_text, out_of_reach, last_delivery, error, waiting }, refresh) {
  const acting = action(`target ${id}`);
  const remove = async () =>
    confirm("Remove this target? Its address is deleted.") && call("notify.remove", id).then(refresh);
  const delivery = last_delivery ? ["Last delivery ", ago(last_delivery)] : "Nothing delivered yet";
  return h(
    "li.routine",
    { key: id },
    h(
      "div.grow",
      null,
      h("p", null, h("strong", null, `${format ?? "Target"} ${short(id)}`), ` · sent by ${machine}`),
      h("p.aside", null, `${on.join(", ")} · ${with_text ? "with" : "without"} text`),
      h(
        "p.aside",
        null,
        out_of_reach ? `${machine} is out of reach` : delivery,
        waiting > 0 && ` · ${plural(waiting, "event")} waiting`,
      ),
      error && note(error, "bad"),
      failure(acting.error),
    ),
    h(
      "div.actions",
      null,
      button("Test", acting, () => call("notify.test", id).then(refresh), { class: "small" }),
      button("Remove", acting, remove, { class: "small danger" }),
    ),
  );
}

/** @param {() => void} refresh */
function targetForm(refresh) {
  /** @param {(name: string) => string} value @param {FormData} all @param {HTMLFormElement} element */
  const submit = async (value, all, element) => {
    const address = /** @type {HTMLInputElement} */ (element.querySelector("[type=url]"));
    const format = /** @type {TargetFormat | ""} */ (value("format")) || null;
    const on = /** @type {Occasion[]} */ (all.getAll("on"));
    if (!on.length)
      throw new Failure({ code: "INVALID_INPUT", message: "a target needs an event", hint: "choose at least one" });
    await call("notify.add", {
      url: address.value,
      format,
      on,
      with_text: Boolean(value("text")),
      machine: value("machine"),
    });
    address.value = "";
    refresh();
  };
  const box = (/** @type {string} */ value) =>
    h("label", null, h("input", { type: "checkbox", name: "on", value, checked: true }), value);
  const senders = machines().map(({ name }) => [name]);
  return form(
    { name: "target", action: action("add target"), verb: "Add the target", submit },
    // With no name, it is not kept in the form's draft.
    field(
      "Address",
      h("input", { type: "url", required: true, placeholder: "https://ntfy.sh/YOUR-TOPIC" }),
      "It is kept as a secret, and never shown again.",
    ),
    h(
      "div.pair",
      null,
      field("Format", select({ name: "format" }, FORMATS)),
      field("Sent by", select({ name: "machine" }, senders, ownName()), "Choose a machine that is always on."),
    ),
    h("fieldset.choices", null, h("legend.label", null, "Events"), h("div", null, OCCASIONS.map(box))),
    checkbox(
      "Include the text",
      { name: "text" },
      "Commands and messages then leave the fleet, and the target's owner can read them.",
    ),
  );
}

function targets() {
  const query = look("notify.list", null, { when: on("machine"), every: 5000, pause: 500 });
  const refresh = () => void query.refresh();
  const none = h("p.aside", null, "A target gets your events also while no page is open. You have none yet.");
  return section(
    "Targets",
    loaded(query, (data) => rows(data.targets, (target) => row(target, refresh), none)),
    targetForm(refresh),
  );
}

export const notificationsPage = () =>
  page(
    { title: "Notifications", lead: "Hear of a card that waits, of work that has ended, and of a mention." },
    section(
      "This browser",
      h("p.aside", null, PERMISSIONS[permission() ?? "none"]),
      h("div.actions", null, alertButton()),
    ),
    !isDevice && targets(),
  );
