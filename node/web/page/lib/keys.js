// What a terminal sends for a key, as xterm does.

/** The keys whose sequence ends in a letter. @type {Record<string, string>} */
const LETTERS = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
  F1: "P",
  F2: "Q",
  F3: "R",
  F4: "S",
};
/** The keys whose sequence is a number and `~`. @type {Record<string, number>} */
const NUMBERS = {
  Insert: 2,
  Delete: 3,
  PageUp: 5,
  PageDown: 6,
  F5: 15,
  F6: 17,
  F7: 18,
  F8: 19,
  F9: 20,
  F10: 21,
  F11: 23,
  F12: 24,
};
/** @type {Record<string, string>} */
const SINGLES = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b" };

/**
 * Undefined for a key that the browser is to handle: text, which then comes as input, and copying and pasting.
 * @param {KeyboardEvent} event
 * @param {boolean} applicationCursor
 */
export function sequenceOf({ key, ctrlKey, altKey, shiftKey, metaKey, isComposing }, applicationCursor) {
  if (metaKey || isComposing || (shiftKey && key === "Insert")) return undefined;
  const modifiers = 1 + Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  if (Object.hasOwn(LETTERS, key)) {
    if (modifiers > 1) return `\x1b[1;${modifiers}${LETTERS[key]}`;
    return `\x1b${applicationCursor || key.startsWith("F") ? "O" : "["}${LETTERS[key]}`;
  }
  if (Object.hasOwn(NUMBERS, key)) return `\x1b[${NUMBERS[key]}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  if (key === "Tab" && shiftKey) return "\x1b[Z";
  if (Object.hasOwn(SINGLES, key)) return (altKey ? "\x1b" : "") + SINGLES[key];
  // Ctrl with Alt is how AltGr arrives on Windows.
  if (ctrlKey && !altKey && !(shiftKey && /^[cv]$/i.test(key)) && /^[a-z@[\\\]^_ ]$/i.test(key))
    return String.fromCharCode(key.charCodeAt(0) & 0x1f);
  return altKey && !ctrlKey && /^[a-z.]$/i.test(key) ? `\x1b${key}` : undefined;
}

/**
 * An escape in the text could end the brackets early, and have the rest run.
 * @param {string} text
 * @param {boolean} isBracketed
 */
export function pasted(text, isBracketed) {
  const lines = text.replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
  return isBracketed ? `\x1b[200~${lines}\x1b[201~` : lines;
}
