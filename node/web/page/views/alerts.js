// The browser's own notifications, for what happens while this page is open.

import { call, parseMarkdown } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { listeners } from "../lib/live.js";
import { go, to } from "../lib/router.js";
import { isDevice } from "../lib/site.js";
import { hasEnded, startOf, titleOf } from "./task-card.js";
/** @import { Prose } from "../lib/api.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Card, Machine, Message, Task } from "../types.js" */

/** @typedef {{ tag: string, title: string, body: string, path: string, thread?: string | null }} Alert */

const EVERYBODY = ["@all", "@channel", "@everyone", "@here"];
/** Whoever runs a command that succeeds sooner is still watching it. */
const LONG_MS = 10_000;
/** An older message is history that this machine is catching up on. */
const FRESH_MS = 86_400_000;

/** Events can repeat. @type {Set<string>} */
const shown = new Set();

/** Undefined in a browser that has no notifications, such as Safari outside the Home Screen. */
export const permission = () => ("Notification" in window ? Notification.permission : undefined);

/** A browser asks for permission only after a click. */
export function alertButton() {
  const onclick = () => Notification.requestPermission().then(redraw);
  return permission() === "default" && h("button", { type: "button", onclick }, icon("bell"), "Notify me here");
}

/** @param {Card} card @param {Machine} own @returns {Alert | undefined} */
function ofCard({ id, state, approvers, title, summary, thread }, own) {
  if (state === "waiting" && approvers.includes(own.name))
    return { tag: id, title, body: summary, path: to.card(id), thread };
}

/** @param {Task} task @param {Machine} own @returns {Alert | undefined} */
function ofTask(task, own) {
  const { id, kind, state, origin, joined, retried_as, history, thread } = task;
  const isWork = ["exec", "handoff", "turn", "workflow"].includes(kind) && origin === own.name && !joined;
  if (!isWork || !hasEnded(state) || state === "cancelled" || retried_as) return;
  const lasted = Date.parse(history.at(-1)?.at ?? "") - Date.parse(startOf(task) ?? "");
  if (kind === "exec" && state === "completed" && lasted < LONG_MS) return;
  const title = `${task.bedo ?? task.machine ?? "A task"}: ${state}`;
  return { tag: id, title, body: titleOf(task), path: thread ? to.thread(thread) : to.task(id), thread };
}

/** @param {Prose} node @returns {string[]} */
const mentionsIn = (node) =>
  typeof node === "string"
    ? []
    : node.tag === "mention"
      ? [`@${String(node.children[0]).slice(1).toLowerCase()}`]
      : node.children.flatMap(mentionsIn);

/** @param {Message} message @param {Machine} own @returns {Promise<Alert | undefined>} */
async function ofMessage({ id, thread, kind, author, at, text }, own) {
  const words = [own.mention, ...EVERYBODY];
  const isLikely = words.some((word) => text.toLowerCase().includes(word.slice(1)));
  if (kind !== "text" || author === own.person || !isLikely || Date.now() - Date.parse(at) > FRESH_MS) return;
  const [tree] = await parseMarkdown([text]);
  if (!tree.flatMap(mentionsIn).some((word) => words.includes(word))) return;
  return { tag: id, title: `${author} mentioned you`, body: text, path: to.thread(thread, id), thread };
}

/** Of several tabs' notifications with one tag, the browser shows one. @param {Alert} alert */
async function show({ tag, title, body, path, thread }) {
  const places = [path, thread && to.thread(thread), path.startsWith("/cards/") && "/cards"];
  const isNew = !shown.has(tag);
  shown.add(tag);
  if (!isNew || (document.hasFocus() && places.includes(location.pathname))) return;
  const options = { tag, body: body.slice(0, 300), icon: "/assets/icon-180.png", data: path };
  if (isDevice) return (await navigator.serviceWorker.ready).showNotification(title, options);
  new Notification(title, options).onclick = () => {
    window.focus();
    go(path);
  };
}

export function announceNews() {
  /** @type {Machine | undefined} */
  let own;
  const consider = async (/** @type {News} */ news) => {
    if (permission() !== "granted" || !["card", "task", "message"].includes(news.event)) return;
    own ??= (await call("status", null)).machine;
    if (news.event === "card") return ofCard(news.card, own);
    if (news.event === "task") return ofTask(news.task, own);
    if (news.event === "message") return ofMessage(news.message, own);
  };
  // Without the node there is nothing to tell, and the page's banner says so.
  listeners.add((news) =>
    consider(news).then(
      (alert) => alert && show(alert),
      () => {},
    ),
  );
}
