// What a tab remembers across a reload.

/** @param {string} name @param {string} text */
export function store(name, text) {
  try {
    sessionStorage.setItem(name, text);
  } catch {
    // The storage is full, and the page still has the text.
  }
}
