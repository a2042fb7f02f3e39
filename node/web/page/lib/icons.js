// Line drawings on a grid of 20. They are decoration: the words beside them carry the meaning.

import { h } from "./dom.js";

const PATHS = {
  fleet: "M3 3h6v6H3zM11 3h6v4h-6zM3 11h6v6H3zM11 9h6v8h-6z",
  flag: "M4.5 17V3.5h12V11h-12M8.5 3.5V11M12.5 3.5V11M4.5 7.2h12",
  threads: "M3 4h14v9.5H9.5L6 16.5v-3H3z",
  cards: "M3 4.5h14v11H3zM7 10l2.2 2.2L13.2 8",
  tasks: "M3 4h14v12H3zM6 8l2.3 2L6 12M10.5 12.5H14",
  access: "M3 13a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M9 10.5L16 3.5M13.5 6l2.5 2.5",
  search: "M3.5 8.7a5.2 5.2 0 1 0 10.4 0a5.2 5.2 0 1 0-10.4 0M12.6 12.6l4 4",
  handoff: "M3 15c0-5 3-7.5 8-7.5h5.5M13 4l3.5 3.5L13 11",
  plus: "M10 4.5v11M4.5 10h11",
  minus: "M4.5 10h11",
  back: "M12 4.5L6.5 10l5.5 5.5",
  send: "M10 16V4.5M5 9.5l5-5 5 5",
  down: "M10 4v11.5M5 10.5l5 5 5-5",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  check: "M4.5 10.5l3.7 3.7 7.3-8",
  clock: "M3.5 10a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M10 6.5V10l2.5 1.7",
  warning: "M10 3.5l7.5 13h-15zM10 8.5v3.5M10 14.2v.1",
  lock: "M4.5 9h11v8h-11zM7 9V6.5a3 3 0 0 1 6 0V9",
  link: "M8 5H4v11h11v-4M11.5 4H16v4.5M16 4l-7 7",
  group: "M8 3.5l-1.5 13M13.5 3.5l-1.5 13M4 7.5h12.5M3.5 12.5H16",
  desk: "M2.5 10h15M4.5 10v6.5M15.5 10v6.5M11.5 10v3.5h4M6.5 7.5h5v-4h-5zM9 7.5V10",
  theme: "M3.5 10a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M10 3.5v13M10 7l3-2.5M10 11l5.5-4.5M10 15l6.3-5",
  digest: "M2.5 14h15M6 14a4 4 0 0 1 8 0M10 4.5v2.5M3.8 7.5l1.6 1.6M16.2 7.5l-1.6 1.6M6.5 17h7",
  clip: "M15.5 9.5l-5.6 5.6a3.4 3.4 0 0 1-4.8-4.8l6-6a2.3 2.3 0 0 1 3.2 3.2l-5.8 5.8a1.1 1.1 0 0 1-1.6-1.6L12 6.6",
  file: "M5 3h6.5L15 6.5V17H5zM11 3v4h4",
  branch: "M6 3v14M6 13c0-3.5 8-1.5 8-6M12 5a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  prompt: "M4 6l4 4-4 4M10.5 14.5H16",
  pen: "M4 16l.8-3.6L13.2 4 16 6.8l-8.4 8.4zM11.5 5.7l2.8 2.8",
  tool: "M10 3l6 3.5v7L10 17l-6-3.5v-7zM8 10a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  plan: "M8 5.5h8M8 10h8M8 14.5h8M4.5 5.5v.1M4.5 10v.1M4.5 14.5v.1",
  thought: "M7.5 13.5c0-2-2-2.5-2-5.5a4.5 4.5 0 0 1 9 0c0 3-2 3.5-2 5.5zM8.5 16.5h3",
  next: "M4.5 10h11M11 5.5l4.5 4.5-4.5 4.5",
  circle: "M6 10a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  more: "M4.5 10v.1M10 10v.1M15.5 10v.1M3.8 10a.7.7 0 1 0 1.4 0a.7.7 0 1 0-1.4 0M9.3 10a.7.7 0 1 0 1.4 0a.7.7 0 1 0-1.4 0M14.8 10a.7.7 0 1 0 1.4 0a.7.7 0 1 0-1.4 0",
  phone: "M6 2.5h8v15H6zM9 15h2",
  bell: "M4 14.5h12l-1.5-2.5V8.5a4.5 4.5 0 0 0-9 0V12zM8.5 17h3",
  app: "M3 4h14v12H3zM3 7.5h14M6 10.5h3v3H6zM11.5 10.5H14M11.5 13.5H14",
  market: "M3 8l1.5-4.5h11L17 8c0 2.7-4.7 2.7-4.7 0c0 2.7-4.6 2.7-4.6 0C7.7 10.7 3 10.7 3 8zM4.5 10v6.5h11V10",
  ticket: "M2.5 5.5h15v3a1.5 1.5 0 0 0 0 3v3h-15v-3a1.5 1.5 0 0 0 0-3zM12 8v.5M12 11.5v.5",
  book: "M4.5 15.5v-11A1.5 1.5 0 0 1 6 3h9.5v11H6a1.5 1.5 0 0 0 0 3h9.5M8 6.5h4.5",
  flow: "M3 3.5h5v4H3zM12 12.5h5v4h-5zM8 5.5h6.5v7M5.5 7.5v7H12",
  chart: "M3.5 3.5v13h13M7.5 13V9.5M11 13V6M14.5 13v-2",
  copy: "M7 7h9.5v9.5H7zM4 13h-.5V3.5H13V4",
  raw: "M7 6l-4 4 4 4M13 6l4 4-4 4",
  linux:
    "M7 7.5V6a3 3.3 0 0 1 6 0v1.5c0 2 2.5 3.5 2.5 6.5l-2 .5M7 7.5c0 2-2.5 3.5-2.5 6.5l2 .5M8 16.5h4M4.5 17l2-2.5L8.5 17zM15.5 17l-2-2.5-2 2.5zM9 8.3l1 .9 1-.9M8.9 6v.1M11.1 6v.1",
  macos:
    "M7.5 7.5h5v5h-5zM7.5 7.5h-2a2 2 0 1 1 2-2zM12.5 7.5v-2a2 2 0 1 1 2 2zM12.5 12.5h2a2 2 0 1 1-2 2zM7.5 12.5v2a2 2 0 1 1-2-2z",
  windows: "M3.5 3.5h13v13h-13zM10 3.5v13M3.5 10h13",
  machine: "M3 4h14v9.5H3zM7 16.5h6M10 13.5v3",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));

/** @param {{ platform: string, wsl?: boolean }} machine */
export function platformIcon({ platform, wsl }) {
  if (wsl) return icon("windows");
  return icon(platform === "linux" || platform === "macos" ? platform : "machine");
}

/**
 * Each wheel is an element of its own, so that turning it needs no painting.
 * @param {boolean} [isTurning]
 */
export function bike(isTurning = true) {
  const wheel = (/** @type {string} */ side) =>
    h(
      `span.wheel.${side}`,
      null,
      h(
        "svg",
        { viewBox: "0 0 12 12" },
        h("circle", { cx: 6, cy: 6, r: 5.2 }),
        h("path.spokes", { d: "M6 6V1M6 6l4.3 2.5M6 6L1.7 8.5" }),
      ),
    );
  const frame = h(
    "svg",
    { viewBox: "0 0 30 20" },
    h("path", { d: "M6 14l5-8.5h10L14.5 14zM24 14L19.8 2H23M14.5 14L10 3M8 3h4" }),
  );
  const meaning = isTurning ? { class: "turning", role: "img", "aria-label": "working" } : { "aria-hidden": "true" };
  return h("span.bike", meaning, wheel("rear"), wheel("front"), frame);
}
