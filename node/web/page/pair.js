// The page on which a device pairs, with the secret of a link or with a typed code.

const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const trouble = /** @type {HTMLElement} */ (form.querySelector("[role=alert]"));

/** @param {string} text */
const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1).replaceAll("`", "")}.`;

/** @param {string} code */
async function pair(code) {
  const name = /iPhone|iPad|Android/.exec(navigator.userAgent)?.[0] ?? "browser";
  form.inert = true;
  const { proof, error } = await fetch("/pair", { method: "POST", body: JSON.stringify({ code, name }) })
    .then((response) => response.json())
    .catch(() => ({ error: { message: "the machine does not answer", hint: "check the connection, and try again" } }));
  form.inert = false;
  if (error) {
    trouble.textContent = `${sentence(error.message)} ${sentence(error.hint)}`;
    trouble.hidden = false;
    return;
  }
  localStorage.setItem("bedo-proof", proof);
  if (location.pathname === "/pair") location.replace("/");
  else location.reload();
}

function followLink() {
  const secret = location.pathname === "/pair" && location.hash.slice(1);
  if (!secret) return;
  history.replaceState(null, "", location.pathname);
  pair(secret);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  pair(String(new FormData(form).get("code")));
});
addEventListener("hashchange", followLink);
followLink();
