// The button that opens a workspace's shared port in a new tab.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep } from "../lib/frame.js";
import { button, failure, outward } from "../lib/parts.js";
import { action } from "../lib/query.js";
import { site } from "../lib/site.js";

/**
 * The address is also shown as a link, since a browser may block a tab that opens after a wait.
 * @param {string} thread
 * @param {string} bedo
 * @param {string} key Tells several buttons for one workspace apart.
 */
export function openPort(thread, bedo, key) {
  if (site !== "local") return h("p.aside", null, "A shared port opens only on a machine's own page.");
  const [opening, opened] = [action(`open port ${key}`), keep(`port ${key}`, () => ({ url: "" }))];
  const open = async () => {
    opened.url = "";
    opened.url = (await call("workspace.open", { thread, bedo })).url;
    window.open(opened.url, "_blank", "noopener,noreferrer");
  };
  return [
    h(
      "div.actions",
      null,
      button("Open", opening, open, { class: "small" }),
      opened.url && outward(opened.url, opened.url),
    ),
    failure(opening.error),
  ];
}
