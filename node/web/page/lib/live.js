// The node's events. A browser allows a host only six connections, so of all its tabs one holds the
// stream and passes it on to the others.

import { Failure, stream } from "./api.js";
import { redraw } from "./frame.js";
/** @import { Operations } from "../types.js" */

/**
 * An event of the node, or one of the two reasons why none can come.
 * @typedef {Operations["watch"]["item"] | { event: "down" | "locked" }} News
 */

const RETRY_MS = 1000;

/** @type {Set<(news: News) => void>} */
export const listeners = new Set();

/** @type {{ state: "ready" | "down" | "locked" }} */
export const connection = { state: "ready" };

/** @param {News[]} batch */
function hear(batch) {
  for (const news of batch) {
    const { event } = news;
    if ((event === "ready" || event === "down" || event === "locked") && event !== connection.state) {
      connection.state = event;
      redraw();
    }
    for (const listener of listeners) listener(news);
  }
}

export function follow() {
  const tabs = new BroadcastChannel("news");
  tabs.onmessage = ({ data }) => hear(data);
  const each = (/** @type {News[]} */ batch) => {
    tabs.postMessage(batch);
    hear(batch);
  };
  // No cursor is needed: after `ready` every view asks again for all that it shows.
  navigator.locks.request("news", async () => {
    for (;;) {
      const failure = await stream("watch", { steps: true }, { each }).catch(Failure.from);
      each([{ event: failure?.code === "SIGNED_OUT" ? "locked" : "down" }]);
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  });
}
