// Times in words. Those that move are kept current by one timer, without drawing the page again.

import { h } from "./dom.js";
/** @import { Stamp } from "../types.js" */

const clockFormat = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const wholeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** In its largest unit. @param {number} ms */
function roughly(ms) {
  const minutes = Math.max(1, Math.round(ms / 60_000));
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / (24 * 60))} days`;
}

/** As on a stopwatch. @param {number} ms */
export function lasted(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const two = (/** @type {number} */ count) => String(Math.floor(count) % 60).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two(seconds / 60)}`;
  return `${minutes}:${two(seconds)}`;
}

/** By how long ago the moment was. @type {Record<string, (ms: number) => string>} */
const WORDS = {
  ago: (ms) => (ms < 45_000 ? "just now" : `${roughly(ms)} ago`),
  brief: (ms) => (ms < 45_000 ? "now" : roughly(ms)),
  span: (ms) => (ms < 60_000 ? `${Math.max(0, Math.round(ms / 1000))} s` : roughly(ms)),
  until: (ms) => (ms > -1000 ? "now" : ms > -60_000 ? `in ${Math.round(-ms / 1000)} s` : `in ${roughly(-ms)}`),
  stopwatch: lasted,
};

/** @param {HTMLTimeElement} element */
function show(element) {
  const words = WORDS[element.dataset.moving ?? ""](Date.now() - Date.parse(element.dateTime));
  if (element.textContent !== words) element.textContent = words;
}

/** @param {string} kind */
const moving = (kind) => (/** @type {Stamp} */ at) =>
  h("time", { datetime: at, title: whole(at), "data-moving": kind, around: show });

export const ago = moving("ago");
export const brief = moving("brief");
export const span = moving("span");
export const until = moving("until");
export const stopwatch = moving("stopwatch");

/** @param {Stamp} at */
export const clock = (at) => clockFormat.format(new Date(at));
/** @param {Stamp} at */
export const day = (at) => dayFormat.format(new Date(at));
/** @param {Stamp} at */
export const whole = (at) => wholeFormat.format(new Date(at));

const SPANS = [
  ["12h", "The last 12 hours"],
  ["24h", "The last 24 hours"],
  ["3d", "The last 3 days"],
  ["7d", "The last 7 days"],
];

/** The choices of a period, with the one from the address among them. @param {string} since */
export const periods = (since) =>
  SPANS.some(([value]) => value === since) ? SPANS : [...SPANS, [since, `The last ${since}`]];

export function tick() {
  setInterval(() => {
    if (document.hidden) return;
    for (const element of document.querySelectorAll("time[data-moving]"))
      show(/** @type {HTMLTimeElement} */ (element));
  }, 1000);
}
