// Starts the page, and chooses the view that the address names.

import { acceptProof } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { redraw, start } from "./lib/frame.js";
import { follow } from "./lib/live.js";
import { empty, page } from "./lib/parts.js";
import { ownName, waitingCards } from "./lib/query.js";
import { parts, route } from "./lib/router.js";
import { tick } from "./lib/time.js";
import { accessPage } from "./views/access.js";
import { bedoPage } from "./views/bedo.js";
import { boardPage } from "./views/board.js";
import { cardsPage } from "./views/cards.js";
import { digestPage } from "./views/digest.js";
import { handoffPage } from "./views/handoff.js";
import { editPage, recruitPage } from "./views/recruit.js";
import { searchPage } from "./views/search.js";
import { sessionPage } from "./views/session.js";
import { applyTheme, listenForShortcuts, shell } from "./views/shell.js";
import { taskPage, tasksPage } from "./views/tasks.js";
import { newThreadPage, threadsPage } from "./views/threads.js";

/** By the path, in which `*` is a name. @type {Record<string, (name: string) => import("./lib/parts.js").Page>} */
const VIEWS = {
  "": boardPage,
  "bedos/*": bedoPage,
  "bedos/*/edit": editPage,
  recruit: recruitPage,
  threads: threadsPage,
  "threads/*": threadsPage,
  "threads/*/session": sessionPage,
  "new-thread": newThreadPage,
  search: searchPage,
  digest: digestPage,
  cards: cardsPage,
  tasks: tasksPage,
  "tasks/*": taskPage,
  handoff: handoffPage,
  access: accessPage,
};

const nowherePage = () =>
  page(
    { title: "Not found" },
    empty(
      "bike",
      "This address leads nowhere",
      "It may be from another version.",
      h("a.button", { href: "/" }, "Go to the board"),
    ),
  );

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let shownPath = location.pathname;

function draw() {
  const path = parts();
  const pattern = path.map((part, at) => (at === 1 ? "*" : part)).join("/");
  const { title, body } = (Object.hasOwn(VIEWS, pattern) ? VIEWS[pattern] : nowherePage)(path[1]);
  patch(root, shell(path[0] ?? "", body));
  const waiting = waitingCards().length;
  document.title = (waiting ? `(${waiting}) ` : "") + [title, ownName(), "Bedo Mesh"].filter(Boolean).join(" · ");
  // After a link, the keyboard and a screen reader go on in the new view.
  const main = root.querySelector("main");
  if (shownPath !== location.pathname && !main?.contains(document.activeElement)) main?.focus();
  shownPath = location.pathname;
}

await acceptProof();
applyTheme();
route();
listenForShortcuts();
follow();
tick();
document.addEventListener("visibilitychange", redraw);
start(draw);
