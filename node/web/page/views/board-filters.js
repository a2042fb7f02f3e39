// The board's filters, which live in the address.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { unseen } from "../lib/parts.js";
import { param, refine } from "../lib/router.js";
/** @import { Machine } from "../types.js" */

/** @type {Record<string, string>} */
const PLATFORMS = { linux: "Linux", macos: "macOS" };
export const platformName = (/** @type {string} */ platform) =>
  Object.hasOwn(PLATFORMS, platform) ? PLATFORMS[platform] : platform;

/** @param {string[]} values */
export const distinct = (values) => [...new Set(values)].filter(Boolean).sort();

/**
 * A machine's values for each filter, by the filter's name in the address.
 * @type {Record<string, (machine: Machine) => string[]>}
 */
const FACETS = {
  state: ({ online }) => [online ? "online" : "offline"],
  role: ({ role }) => [role],
  tag: ({ tags }) => tags,
  platform: ({ platform }) => [platform],
};

/** @param {Machine} machine */
export function matches(machine) {
  if (Object.entries(FACETS).some(([name, of]) => param(name) && !of(machine).includes(param(name).toLowerCase())))
    return false;
  const words = param("q").toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return true;
  const { name, person, arch, version, tags, tools, harnesses, bedos } = machine;
  const ofBedos = bedos.flatMap((bedo) => [
    bedo.handle,
    bedo.name,
    bedo.job,
    bedo.status,
    ...bedo.routines.map((it) => it.label),
  ]);
  const text = [name, person, machine.platform, arch, version, ...tags, ...tools, ...harnesses, ...ofBedos]
    .join("\n")
    .toLowerCase();
  return words.every((word) => text.includes(word));
}

/** @param {Machine[]} all */
export function filters(all) {
  const change = (/** @type {string} */ name) => (/** @type {Event} */ event) =>
    refine({ [name]: /** @type {HTMLInputElement} */ (event.target).value });
  const choice = (/** @type {string} */ name) => {
    const values = distinct([...(name === "state" ? ["online", "offline"] : all.flatMap(FACETS[name])), param(name)]);
    return h(
      "select",
      { "aria-label": `Filter by ${name}`, ".value": param(name), onchange: change(name) },
      h("option", { value: "" }, `Any ${name}`),
      values.map((value) => h("option", { key: value, value }, name === "platform" ? platformName(value) : value)),
    );
  };
  return h(
    "div.filters",
    { role: "search" },
    h(
      "label.search",
      null,
      icon("search"),
      unseen("Filter the board"),
      h("input", {
        type: "search",
        placeholder: "Filter by name, tool or status",
        ".value": param("q"),
        oninput: change("q"),
      }),
    ),
    Object.keys(FACETS).map(choice),
  );
}
