// The small pieces that several views share.

import { h } from "./dom.js";
import { bike, icon } from "./icons.js";
/** @import { Child, Props } from "./dom.js" */
/** @import { Failure } from "./api.js" */
/** @import { IconName } from "./icons.js" */
/** @import { Action, Query } from "./query.js" */

/** @typedef {{ title: string, body: Child }} Page */

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** A few names, and how many more there are. @param {string[]} names */
export function listed(names, most = 4) {
  return names.length > most ? `${names.slice(0, most).join(", ")} and ${names.length - most} more` : names.join(", ");
}

/** The node's words, with what it puts between backticks set as code. @param {string} text */
export const said = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", null, part) : part));

/** With a capital, unless it starts with a command, a path or the like. @param {string} text */
const sentence = (text) => said(text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()));

/** As the command line shortens an id. @param {string} id */
export const short = (id) => id.slice(0, 10);

/**
 * For what a person must judge: characters that show as nothing, or reorder others, are spelled out.
 * @param {string} text
 */
export const spelledOut = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);

/** For screen readers only. @param {string} text */
export const unseen = (text) => h("span.unseen", null, text);

/**
 * A link out of the page. Any machine can write an address, so all but the web's stay text.
 * @param {string} address
 * @param {...Child} label
 */
export function outward(address, ...label) {
  if (!/^(https?:\/\/|mailto:)/i.test(address)) return h("span", null, label);
  return h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, label);
}

export const COLOURS = ["red", "orange", "yellow", "green", "teal", "blue", "purple", "pink"];
const letters = new Intl.Segmenter();

/** The chosen colour, or else one that follows from the name. @param {string} name @param {string | null} [chosen] */
export function toneOf(name, chosen) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 997, 0);
  return COLOURS.find((it) => it === chosen) ?? COLOURS[hash % COLOURS.length];
}

/**
 * A letter on a colour. A Bedo's is square, and a person's round.
 * @param {string} name
 * @param {{ icon?: string | null, colour?: string | null }} [looks] A roster's icon can be a word, which is not shown.
 */
export function avatar(name, { icon, colour } = {}) {
  const tone = toneOf(name, colour);
  const signs = Array.from(letters.segment(icon ?? ""), ({ segment }) => segment);
  const emblem = /^\p{Extended_Pictographic}/u.test(icon ?? "") ? signs[0] : signs.length <= 2 && icon;
  const face = emblem || [...name.replace(/^@/, "")][0];
  return h(`span.avatar.tone-${tone}`, { class: name.startsWith("@") ? "" : "round", "aria-hidden": "true" }, face);
}

/** @type {Record<string, string>} */
const TONES = {
  running: "busy",
  waiting: "wait",
  completed: "good",
  approved: "good",
  answered: "good",
  "under way": "busy",
  paused: "wait",
  active: "good",
  open: "good",
  failed: "bad",
  denied: "bad",
  lost: "bad",
  cancelling: "wait",
  stale: "wait",
  working: "busy",
  checking: "busy",
  reviewing: "busy",
  pushing: "busy",
  merged: "good",
  done: "good",
  stuck: "bad",
  failing: "bad",
};

/** The state of a task, a card, a grant or a key. @param {string} state */
export const badge = (state) => h("span.badge", { class: TONES[state] }, state);

/** @param {string | Child} words @param {string} [tone] */
export function note(words, tone = "wait") {
  const text = h("div", null, typeof words === "string" ? sentence(words) : words);
  return h(
    `div.note.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    icon(tone === "plain" ? "lock" : "warning"),
    text,
  );
}

/** @param {Failure | undefined} error */
export function failure(error) {
  if (!error) return null;
  const hint = error.hint && h("div.hint", null, sentence(error.hint));
  return note([sentence(error.message), hint], error.code === "PENDING" ? "wait" : "bad");
}

/**
 * @template T
 * @param {Query<T>} query
 * @param {(data: T) => Child} show
 */
export function loaded({ data, error }, show) {
  if (error) return failure(error);
  return data === undefined ? h("p.loading", { role: "status" }, "Loading…") : show(data);
}

/**
 * @param {IconName | "bike"} picture
 * @param {string} title
 * @param {string} advice
 * @param {...Child} actions
 */
export function empty(picture, title, advice, ...actions) {
  return h(
    "div.empty",
    null,
    h("div.emblem", null, picture === "bike" ? bike(false) : icon(picture)),
    h("h2", null, title),
    h("p", null, said(advice)),
    actions.length > 0 && h("div.actions", null, actions),
  );
}

/**
 * A view that scrolls as a whole, under a heading.
 * @param {{ title: string, lead?: Child, actions?: Child, wide?: boolean, mark?: Child }} head
 * @param {...Child} content
 * @returns {Page}
 */
export function page({ title, lead, actions, wide, mark }, ...content) {
  const heading = h(
    "header.page-head",
    null,
    mark,
    h("div.titles", null, h("h1", null, title), lead && h("p.lead", null, lead)),
    actions && h("div.actions", null, actions),
  );
  return { title, body: h("div.page", { class: wide ? "wide" : "" }, heading, content) };
}

/** @param {string} title @param {...Child} content */
export const section = (title, ...content) => h("section.section", null, h("h2", null, title), content);

/**
 * A list of things, or what to do if there are none.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Child} row
 * @param {Child} otherwise
 */
export const rows = (items, row, otherwise) => (items.length ? h("ul.panel.rows", null, items.map(row)) : otherwise);

/** Terms and their values, less those with none. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h(
    "dl.facts",
    null,
    given.map(([term, value]) => h("div", null, h("dt", null, term), h("dd", null, value))),
  );
}

/** @param {string} text */
export function copyButton(text) {
  const onclick = async (/** @type {Event} */ event) => {
    const button = /** @type {HTMLElement} */ (event.currentTarget);
    const label = /** @type {Text} */ (button.firstChild);
    label.data = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => (label.data = "Copy"), 1500);
  };
  return h("button.quiet.small", { type: "button", onclick }, "Copy");
}

/**
 * A button that keeps the keyboard's focus while its work is under way.
 * @param {Child} label
 * @param {Action} action
 * @param {() => Promise<unknown>} work
 * @param {Props} [props]
 */
export function button(label, action, work, props) {
  // By the second click of a double one, another card's button may have moved under the pointer.
  const onclick = (/** @type {MouseEvent} */ event) => void (event.detail < 2 && action.run(work));
  return h("button", { type: "button", "aria-disabled": action.isBusy && "true", onclick, ...props }, label);
}

/**
 * @param {string} label
 * @param {Child} control
 * @param {string} [help]
 */
export function field(label, control, help) {
  return h("label.field", null, h("span.label", null, label), control, help && h("span.help", null, said(help)));
}

/**
 * @param {string} label
 * @param {Props} props
 * @param {string} help
 */
export function checkbox(label, props, help) {
  const box = h("input", { type: "checkbox", ...props });
  return h("label.field.check", null, box, h("span.label", null, label), h("span.help", null, said(help)));
}

/**
 * @param {Props} props
 * @param {string[][]} options Each a value and its label.
 * @param {string | null} [chosen]
 */
export function select(props, options, chosen) {
  return h(
    "select",
    props,
    options.map(([value, label]) => h("option", { key: value, value, selected: value === chosen }, label ?? value)),
  );
}
