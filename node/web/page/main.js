// Starts the page, and chooses the view that the address names.

import { acceptProof } from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { keepingFocus } from "./lib/focus.js";
import { redraw, start } from "./lib/frame.js";
import { install } from "./lib/install.js";
import { follow } from "./lib/live.js";
import { startOutbox } from "./lib/outbox.js";
import { empty, page } from "./lib/parts.js";
import { ownName, waitingCards } from "./lib/query.js";
import { parts, route } from "./lib/router.js";
import { tick } from "./lib/time.js";
import { accessPage } from "./views/access.js";
import { announceNews } from "./views/alerts.js";
import { allowancesPage } from "./views/allowances.js";
import { appPage } from "./views/app.js";
import { appsPage } from "./views/apps.js";
import { auditPage } from "./views/audit.js";
import { bedoPage } from "./views/bedo.js";
import { boardPage } from "./views/board.js";
import { cardPage, cardsPage } from "./views/cards.js";
import { crewPage, crewsPage } from "./views/crews.js";
import { devicesPage } from "./views/devices.js";
import { digestPage } from "./views/digest.js";
import { handoffPage } from "./views/handoff.js";
import { marketPage } from "./views/market.js";
import { memoryPage } from "./views/memory.js";
import { notificationsPage } from "./views/notifications.js";
import { isOpenHere, morePage } from "./views/places.js";
import { editPage, recruitPage } from "./views/recruit.js";
import { reservationsPage } from "./views/reservations.js";
import { royalePage } from "./views/royale.js";
import { searchPage } from "./views/search.js";
import { sessionPage } from "./views/session.js";
import { applyTheme, listenForShortcuts, shell } from "./views/shell.js";
import { taskPage, tasksPage } from "./views/tasks.js";
import { terminalPage, terminalsPage } from "./views/terminals.js";
import { newThreadPage, threadsPage } from "./views/threads.js";
import { usagePage } from "./views/usage.js";
import { workflowPage, workflowsPage } from "./views/workflows.js";
import { workspacesPage } from "./views/workspaces.js";

/** By the path, in which `*` is a name. @type {Record<string, (name: string) => import("./lib/parts.js").Page>} */
const VIEWS = {
  "": boardPage,
  "bedos/*": bedoPage,
  "bedos/*/edit": editPage,
  recruit: recruitPage,
  royale: royalePage,
  threads: threadsPage,
  "threads/*": threadsPage,
  "threads/*/session": sessionPage,
  "new-thread": newThreadPage,
  search: searchPage,
  digest: digestPage,
  cards: cardsPage,
  "cards/*": cardPage,
  tasks: tasksPage,
  "tasks/*": taskPage,
  handoff: handoffPage,
  access: accessPage,
  more: morePage,
  crews: crewsPage,
  "crews/*": crewPage,
  memory: memoryPage,
  apps: appsPage,
  "apps/*": appPage,
  market: marketPage,
  workflows: workflowsPage,
  "workflows/*": workflowPage,
  workspaces: workspacesPage,
  reservations: reservationsPage,
  terminals: terminalsPage,
  "terminals/*": terminalPage,
  usage: usagePage,
  allowances: allowancesPage,
  audit: auditPage,
  notifications: notificationsPage,
  devices: devicesPage,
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

const closedPage = () =>
  page({ title: "Not on a phone" }, empty("lock", "This needs a computer", "A paired device may not use this view."));

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let shownPath = location.pathname;

function draw() {
  const path = parts();
  const pattern = path.map((part, at) => (at === 1 ? "*" : part)).join("/");
  const view = Object.hasOwn(VIEWS, pattern) ? VIEWS[pattern] : nowherePage;
  const { title, body } = (isOpenHere(pattern) ? view : closedPage)(path[1]);
  keepingFocus(root, () => patch(root, shell(path[0] ?? "", body)));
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
startOutbox();
announceNews();
install();
tick();
document.addEventListener("visibilitychange", redraw);
start(draw);
