// Forms. What is typed into one outlasts an error, another view and a reload.

import { h } from "./dom.js";
import { keep } from "./frame.js";
import { failure } from "./parts.js";
import { recall, remember } from "./storage.js";
/** @import { Child, Props } from "./dom.js" */
/** @import { Action } from "./query.js" */

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/** The same request within this time is the second half of a double click. */
const REPEAT_MS = 1000;

/** @param {Control} control */
const isTicked = (control) => control.type === "checkbox" || control.type === "radio";

/** @param {Control} control */
const keyOf = (control) => (isTicked(control) ? `${control.name}=${control.value}` : control.name);

/** Undefined if the person has not changed it. @param {Control} control */
function changeOf(control) {
  if (control instanceof HTMLSelectElement) {
    const usual = [...control.options].find((option) => option.defaultSelected) ?? control.options[0];
    return control.value === usual?.value ? undefined : control.value;
  }
  if (isTicked(control)) {
    const { checked, defaultChecked } = /** @type {HTMLInputElement} */ (control);
    return checked === defaultChecked ? undefined : checked;
  }
  return control.value === control.defaultValue ? undefined : control.value;
}

/** A secret's field has no name, and so is never stored. @param {Element} form */
const controlsOf = (form) => /** @type {NodeListOf<Control>} */ (form.querySelectorAll("[name]"));

class Draft {
  /**
   * What was stored and has no control yet, as for a choice that is still loading.
   * @type {Record<string, string | boolean>}
   */
  #unplaced;
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
    this.#unplaced = recall(name, {});
  }

  oninput = (/** @type {Event} */ event) => {
    delete this.#unplaced[keyOf(/** @type {Control} */ (event.target))];
    const changes = [...controlsOf(/** @type {Element} */ (event.currentTarget))].map((it) => [
      keyOf(it),
      changeOf(it),
    ]);
    remember(this.#name, { ...this.#unplaced, ...Object.fromEntries(changes.filter(([, it]) => it !== undefined)) });
  };

  around = (/** @type {Element} */ form, /** @type {() => void} */ fill) => {
    fill();
    const placed = [...controlsOf(form)].filter((control) => this.#place(control));
    // The view follows these events as it does a person's.
    for (const type of ["input", "change"])
      placed.forEach((it) => it.dispatchEvent(new Event(type, { bubbles: true })));
  };

  /** A control with `data-given` has its value from the address. @param {Control} control */
  #place(control) {
    const value = this.#unplaced[keyOf(control)];
    const isOffered = !(control instanceof HTMLSelectElement) || [...control.options].some((it) => it.value === value);
    if (value === undefined || !isOffered || control.hasAttribute("data-given")) return false;
    delete this.#unplaced[keyOf(control)];
    Object.assign(control, typeof value === "boolean" ? { checked: value } : { value });
    return true;
  }
}

/** @param {string} name */
export const forgetDraft = (name) => remember(`form ${name}`, null);

/** The properties with which a form element keeps a draft. @param {string} name @returns {Props} */
export function draftOf(name) {
  const { oninput, around } = keep(`form ${name}`, () => new Draft(`form ${name}`));
  return { key: name, oninput, around };
}

/**
 * @typedef {object} Terms
 * @property {string} name Its draft is kept under this name, until it has been sent.
 * @property {Action} action
 * @property {string} verb
 * @property {(value: (name: string) => string, all: FormData, element: HTMLFormElement) => Promise<unknown>} submit
 * @property {Child} [beside]
 * @property {Props} [props]
 */

/** @param {Terms} terms @param {...Child} fields */
export function form({ name, action, verb, submit, beside, props }, ...fields) {
  const last = keep(`sent ${name}`, () => ({ values: "", at: -Infinity }));
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const element = /** @type {HTMLFormElement} */ (event.currentTarget);
    const all = new FormData(element);
    const values = JSON.stringify([...all]);
    if (values === last.values && performance.now() - last.at < REPEAT_MS) return;
    action.run(async () => {
      await submit((field) => String(all.get(field) ?? "").trim(), all, element);
      Object.assign(last, { values, at: performance.now() });
      forgetDraft(name);
    });
  };
  return h(
    "form.panel.form",
    { onsubmit, autocomplete: "off", ...draftOf(name), ...props },
    fields,
    failure(action.error),
    h("div.actions", null, h("button.primary", { "aria-disabled": action.isBusy && "true" }, verb), beside),
  );
}
