// Every view has an address. Links within the page change it without a load.

import { redraw } from "./frame.js";

/**
 * @param {string} path
 * @param {Record<string, string | null | undefined>} query Empty values are left out.
 */
export function address(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

const segment = (/** @type {string} */ name) => encodeURIComponent(name).replace("%40", "@").replace("%3A", ":");

export const to = {
  /** @param {string} name @param {string} [message] */
  thread: (name, message) => address(`/threads/${segment(name)}`, { at: message }),
  /** @param {string} thread @param {string} bedo */
  session: (thread, bedo) => address(`/threads/${segment(thread)}/session`, { bedo }),
  /** @param {string} handle */
  desk: (handle) => `/threads/${segment(`desk:${handle.slice(1)}`)}`,
  /** @param {string} handle */
  bedo: (handle) => `/bedos/${segment(handle)}`,
  /** @param {string} handle `NAME@MACHINE` @param {string | null} [thread] @param {string} [view] */
  app: (handle, thread, view) => address(`/apps/${segment(handle)}`, { thread, view }),
  /** @param {string} handle `NAME@MACHINE` */
  crew: (handle) => `/crews/${segment(handle)}`,
  /** @param {string} id */
  task: (id) => `/tasks/${segment(id)}`,
  /** @param {string} id */
  card: (id) => `/cards/${segment(id)}`,
  /** @param {string} id */
  workflow: (id) => `/workflows/${segment(id)}`,
  /** @param {string} id */
  terminal: (id) => `/terminals/${segment(id)}`,
};

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** The parts of the path. One that does not decode names nothing, and is kept as it is. */
export function parts() {
  const decode = (/** @type {string} */ part) => {
    try {
      return decodeURIComponent(part);
    } catch {
      return part;
    }
  };
  return location.pathname.split("/").filter(Boolean).map(decode);
}

/** @param {string} target */
export function go(target) {
  if (target !== location.pathname + location.search) history.pushState(null, "", target);
  redraw();
}

/** As `go`, for use after a wait: it does nothing if the person has gone to another view by then. */
export function goUnlessLeft() {
  const { pathname } = location;
  return (/** @type {string} */ target) => void (location.pathname === pathname && go(target));
}

/** Changes the query, and adds nothing to the history. @param {Record<string, string>} changes */
export function refine(changes) {
  const query = { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes };
  history.replaceState(null, "", address(location.pathname, query));
  redraw();
}

export function route() {
  addEventListener("popstate", redraw);
  document.addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (!link || !isPlain || link.target || link.origin !== location.origin || link.hash) return;
    event.preventDefault();
    go(link.pathname + link.search);
  });
}
