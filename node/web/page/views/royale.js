// Loads the royale's code and style when it is first opened, so that no other view pays for them.

import { h } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { note, page } from "../lib/parts.js";

let view = () => page({ title: "Royale" }, h("p.loading", { role: "status" }, "Loading…"));
/** @type {Promise<void> | undefined} */
let loading;

async function load() {
  const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "/assets/royale/style.css" });
  const styled = new Promise((onload, onerror) => document.head.append(Object.assign(link, { onload, onerror })));
  try {
    const [{ townPage }] = await Promise.all([import("../royale/page.js"), styled]);
    view = townPage;
  } catch {
    const words = "The town's files could not be fetched from the node. Reload the page when it is back.";
    view = () => page({ title: "Royale" }, note(words, "bad"));
  }
  redraw();
}

export function royalePage() {
  loading ??= load();
  return view();
}
