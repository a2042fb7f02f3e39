// Keeping the keyboard's place when the element that has the focus goes away.

/**
 * Runs `draw`. If that removes the focused element, the focus goes to the card that held it, or else to the view.
 * @param {HTMLElement} root
 * @param {() => void} draw
 */
export function keepingFocus(root, draw) {
  const focused = document.activeElement;
  const card = focused?.closest("[data-card]")?.getAttribute("data-card");
  draw();
  if (!focused || focused === document.body || document.activeElement !== document.body) return;
  /** @type {HTMLElement[]} */
  const cards = [...root.querySelectorAll("article[data-card]")].filter((it) => it instanceof HTMLElement);
  // In a list of cards, an answered one moves far down, and the next one that waits takes its place.
  const next = card && root.querySelector(".page") && cards.find((it) => it.matches(".asks"));
  const same = cards.find((it) => it.dataset.card === card);
  const heir = (same?.matches(".asks") && same) || next || same || root.querySelector("main");
  heir?.focus({ preventScroll: true });
}
