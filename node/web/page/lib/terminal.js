// What a program printed, as text.

/** Colours, cursor moves and titles, which mean nothing outside a terminal. */
const ESCAPES = new RegExp(String.raw`\x1b(\[[0-9;?]*[A-Za-z]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([A-Z0-9])`, "g");

/** As a terminal would leave it: of a progress bar, only its last state. @param {string} text */
export const settled = (text) =>
  text
    .replace(ESCAPES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");
