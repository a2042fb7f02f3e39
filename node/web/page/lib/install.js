// On a phone, a service worker keeps the page's files, so that the page opens and says so when there is no connection.

import { isDevice } from "./site.js";

const WORKER = "/assets/worker.js";

/** A loopback port gets no worker, since that would outlast the page and stand before the port's next server. */
export function install() {
  if (!isDevice || !navigator.serviceWorker) return;
  const policy = Reflect.get(window, "trustedTypes")?.createPolicy("worker", { createScriptURL: () => WORKER });
  // The page works without it, as in a private window.
  navigator.serviceWorker.register(policy?.createScriptURL("") ?? WORKER, { scope: "/" }).catch(() => {});
}
