// Moves the bytes of attachments between the browser and the node, a piece at a time.

import { Failure, call } from "./api.js";
/** @import { Attachment } from "../types.js" */

/** The node's limits for the attachments of one message. */
export const MAX_SIZE = 64 << 20;
export const MAX_COUNT = 16;
const PIECE = 2 << 20;

/** Such as `1.5 MiB`. @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  const [count, unit] = bytes < 1 << 20 ? [bytes / 1024, "KiB"] : [bytes / (1 << 20), "MiB"];
  return `${count.toLocaleString(undefined, { maximumFractionDigits: 1 })} ${unit}`;
}

/** @param {string} base64 */
export function decoded(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

/** @param {Blob} piece @returns {Promise<string>} */
function encoded(piece) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () =>
      reject(new Failure({ code: "IO", message: "the browser cannot read it", hint: "a folder cannot be attached" }));
    reader.readAsDataURL(piece);
  });
}

/**
 * Gives the id under which `say` and `handoff` take the file.
 * @param {File} file
 * @param {(sent: number) => void} onProgress
 * @param {AbortSignal} signal
 */
export async function upload(file, onProgress, signal) {
  /** @type {string | null} */
  let draft = null;
  for (let sent = 0; draft === null || sent < file.size; sent += PIECE) {
    signal.throwIfAborted();
    onProgress(sent);
    draft = await call("attachment.piece", { draft, bytes: await encoded(file.slice(sent, sent + PIECE)) });
  }
  return (await call("attachment.upload", { draft, name: file.name || null })).upload;
}

/**
 * @param {Attachment} attachment
 * @param {string} type What the browser is to take it for. Its sender's word for that is not trusted.
 */
export async function read({ id, size }, type) {
  const pieces = [];
  for (let offset = 0; offset < size; offset += PIECE) {
    pieces.push(decoded(await call("attachment.read", { id, offset })));
  }
  return new Blob(pieces, { type });
}

/** Saves it among the browser's downloads. As plain bytes, it cannot be opened as a page. @param {Attachment} attachment */
export async function download(attachment) {
  const href = URL.createObjectURL(await read(attachment, "application/octet-stream"));
  Object.assign(document.createElement("a"), { href, download: attachment.name }).click();
  // The browser does not say when it has read the address.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
