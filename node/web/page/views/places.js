// The page's main views, and the ways to them.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { page, rows, unseen } from "../lib/parts.js";
import { threads, waitingCards } from "../lib/query.js";
import { isDevice } from "../lib/site.js";
/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "../lib/icons.js" */

/**
 * An icon, a label, and the first parts of the paths that belong to it.
 * @typedef {[IconName, string, string[]]} Place
 */

/** @type {Place[]} */
const MAIN = [
  ["fleet", "Fleet", ["", "bedos", "recruit"]],
  ["digest", "Digest", ["digest"]],
  ["threads", "Threads", ["threads", "new-thread", "search"]],
  ["cards", "Cards", ["cards"]],
  ["tasks", "Tasks", ["tasks", "handoff"]],
];
/** It is listed under Fleet, and on a narrow screen only the board leads to it. @type {Place} */
const ROYALE = ["flag", "Royale", ["royale"]];
/** On a narrow screen these are under "More". @type {Place[]} */
const FURTHER = [
  ["ticket", "Crews", ["crews"]],
  ["book", "Memory", ["memory"]],
  ["app", "Apps", ["apps"]],
  ["market", "Marketplace", ["market"]],
  ["flow", "Workflows", ["workflows"]],
  ["branch", "Workspaces", ["workspaces"]],
  ["lock", "Reservations", ["reservations"]],
  ["prompt", "Terminals", ["terminals"]],
  ["chart", "Usage", ["usage"]],
  ["access", "Access", ["access"]],
  ["check", "Allowances", ["allowances"]],
  ["plan", "Audit", ["audit"]],
  ["bell", "Notifications", ["notifications"]],
  ["phone", "Phones", ["devices"]],
];
const NOT_FOR_DEVICES = ["recruit", "bedos/*/edit", "terminals", "terminals/*", "access", "devices"];

/** @param {string} pattern A view's path, in which `*` is a name. */
export const isOpenHere = (pattern) => !isDevice || !NOT_FOR_DEVICES.includes(pattern);

const further = FURTHER.filter(([, , [path]]) => isOpenHere(path));

/** @param {number} number @param {"unread" | "waiting"} meaning */
export function count(number, meaning) {
  return number > 0 && h(`span.count.${meaning}`, null, number > 999 ? "999+" : number, unseen(` ${meaning}`));
}

/** @param {string} current The first part of the path. */
export function navigation(current) {
  const unread = (threads().data?.threads ?? []).reduce(
    (sum, it) => sum + (it.archived || it.kind === "desk" ? 0 : it.unread),
    0,
  );
  /** @type {Record<string, Child>} */
  const counts = { threads: count(unread, "unread"), cards: count(waitingCards().length, "waiting") };
  /** @param {Place} place @param {string} kind */
  const link = ([name, label, paths], kind) =>
    h(
      "a",
      { href: `/${paths[0]}`, class: kind, "aria-current": paths.includes(current) && "page" },
      icon(name),
      h("span.name", null, label),
      counts[name],
    );
  return h(
    "nav.places",
    { "aria-label": "Main" },
    link(MAIN[0], ""),
    link(ROYALE, "further under"),
    MAIN.slice(1).map((place) => link(place, "")),
    link(["more", "More", ["more", ...further.flatMap(([, , paths]) => paths)]], "narrow-only"),
    further.map((place) => link(place, "further")),
  );
}

export function morePage() {
  const row = (/** @type {Place} */ [name, label, [path]]) =>
    h("li", null, icon(name), h("div.grow", null, h("a.cover", { href: `/${path}` }, label)));
  return page({ title: "More" }, rows(further, row, null));
}
