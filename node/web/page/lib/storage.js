// What the browser remembers across a reload, and when a phone closes the page.

/** What did not fit the storage, which lasts until the next reload. @type {Map<string, string>} */
const overflow = new Map();

/**
 * @template T
 * @param {string} name
 * @param {T} usual
 * @returns {T}
 */
export function recall(name, usual) {
  const text = overflow.get(name) ?? localStorage.getItem(name);
  return text === null ? usual : JSON.parse(text);
}

/** An empty value is forgotten. @param {string} name @param {unknown} value */
export function remember(name, value) {
  const text = JSON.stringify(value ?? "");
  overflow.delete(name);
  try {
    if (['""', "[]", "{}"].includes(text)) localStorage.removeItem(name);
    else localStorage.setItem(name, text);
  } catch {
    localStorage.removeItem(name);
    overflow.set(name, text);
  }
}
