// The node's operations, as far as the page uses them. `node/api` is the source.

type Stamp = string;
type TaskState =
  | "queued"
  | "sent"
  | "delivered"
  | "running"
  | "waiting"
  | "completed"
  | "failed"
  | "cancelled"
  | "denied"
  | "expired"
  | "lost";

interface Machine {
  id: string;
  name: string;
  person: string;
  role: "owner" | "admin" | "member" | "guest";
  online: boolean;
  linked: boolean;
  local: boolean;
  last_seen: Stamp | null;
  tags: string[];
  platform: string;
  arch: string;
  tools: string[];
  harnesses: string[];
  projects: string[];
  version: string;
  running: number;
  bedos: Bedo[];
  keeper: boolean;
  relay: boolean;
  link: { kind: "direct" | "relayed"; via: string | null; transport: string | null; rtt_ms: number | null } | null;
}

interface Bedo {
  id: string;
  handle: string;
  name: string;
  job: string;
  status: string | null;
  status_at: Stamp | null;
  working: boolean;
  online: boolean;
  machine: string;
  icon: string | null;
  loadout: string | null;
  origin: string | null;
  routines: { label: string; clock: string; next: Stamp | null }[];
}

interface Sheet {
  bedo: {
    charter: string;
    project: string | null;
    folder: string | null;
    program: string | null;
    loadout: string | null;
    declared: boolean;
  } | null;
  loadouts: { name: string; lacks: string | null }[];
  roster_warnings: string[];
}

interface Thread {
  id: string;
  kind: "group" | "direct" | "desk";
  title: string;
  lead: string | null;
  participants: string[];
  machines: string[];
  unread: number;
  archived: boolean;
}

interface Message {
  id: string;
  thread: string;
  author: string;
  machine: string;
  at: Stamp;
  kind: "text" | "notice" | "task" | "card" | "link";
  text: string;
  masked: number;
  task?: string;
  card?: string;
  url?: string;
  state?: TaskState;
  mail?: { to: string; category: string; subject: string; work: string | null; state: string };
  last_line?: string | null;
}

interface Placed extends Message {
  cursor: number;
  clipped: boolean;
}

type Anchor = "start" | "end" | { message: string };

interface Stretch {
  messages: Placed[];
  earlier: boolean;
  later: boolean;
}

interface Reached {
  machine: string;
  through: number;
}

interface Task {
  id: string;
  kind: string;
  state: TaskState;
  machine: string | null;
  origin: string;
  bedo: string | null;
  thread: string | null;
  project: string | null;
  loadout: string | null;
  joined: string | null;
  summary: string;
  exit_code: number | null;
  output: string | null;
  answer: string | null;
  error: string | null;
  error_code: string | null;
  card: string | null;
  note: string | null;
  branch: string | null;
  changes: { files: number; added: number; removed: number; commands: string[] } | null;
  artifacts: { path: string }[];
  warnings: string[];
  history: { state: TaskState; at: Stamp; machine: string }[];
}

interface Card {
  id: string;
  machine: string;
  thread: string | null;
  task: string;
  needs: string;
  summary: string;
  asker: string;
  reason: string;
  approvers: string[];
  expires: Stamp;
  state: "waiting" | "approved" | "denied" | "expired" | "withdrawn";
  answered_by: string | null;
}

interface Grant {
  id: string;
  from: string;
  to: string;
  allow: string[];
  on: string[] | null;
  commands: string[];
  bedo: string | null;
  project: string | null;
  uses: number | null;
  used: number | null;
  expires: Stamp;
  delegate: boolean;
  state: string;
  revoked_on?: string[];
  note?: string;
}

interface Invite {
  id: string;
  role: string;
  person: string | null;
  uses: number;
  used: number;
  expires: Stamp;
  state: string;
}

interface Status {
  machine: Machine;
  machines: number;
  online: number;
  outbox: number;
  warnings: string[];
}

/** What `watch` streams, and the two ways in which it can be missing. */
type News =
  | { event: "ready" | "down" | "locked" }
  | { event: "machine" }
  | { event: "message"; message: Message }
  | { event: "task"; task: Task }
  | { event: "card" }
  | { event: "reply"; reply: { thread: string; task: string; author: string; text: string } };

/** Markdown, as the node parses it. */
type Prose = string | { tag: string; detail?: string; children: Prose[] };

/** Each operation's arguments and its output. */
interface Operations {
  status: [null, Status];
  fleet: [object, { machines: Machine[] }];
  "fleet.behind": [null, string[]];
  "bedo.sheet": [{ machine: string; bedo: string | null }, Sheet];
  manage: [{ machine: string; action: unknown }, string];
  threads: [{ all: boolean }, { threads: Thread[] }];
  "thread.show": [string, Thread];
  "thread.new": [{ title: string; with: string[] }, Thread];
  "thread.edit": [{ thread: string; edit: object }, Thread];
  "thread.fork": [{ thread: string; title: string | null }, Thread];
  "thread.window": [{ thread: string; anchor: Anchor; radius: number }, Stretch];
  "thread.reach": [string, Reached[]];
  "thread.writing": [string, { task: string; author: string; text: string; since: Stamp; message: string | null }[]];
  read: [{ thread: string; last: number; all: boolean; unread: boolean }, unknown];
  say: [{ thread: string; texts: string[]; when: "idle" | "now" }, { invited: string[] }[]];
  search: [{ text: string; last: number }, { messages: Message[] }];
  snapshot: [string, { id: string }];
  handoff: [{ place: object; terms: object; to: string | null; text: string }, string];
  tasks: [{ last: number }, { tasks: Task[] }];
  "task.show": [string, Task];
  "task.wait": [{ ids: string[]; timeout: string; until_card: boolean }, { tasks: Task[] }];
  "task.cancel": [string, Task];
  "task.retry": [string, string];
  "task.tail": [
    { id: string; at: number[] },
    { pieces: { stderr: boolean; skipped: number; bytes: string }[]; at: number[] },
  ];
  "task.diff": [string, { patch: string; clipped: boolean }];
  approvals: [{ all: boolean }, { cards: Card[] }];
  "card.answer": [{ id: string; allow: boolean; repeat_for: string | null }, Card];
  grants: [{ all: boolean }, { grants: Grant[] }];
  "grant.revoke": [{ id: string }, Grant];
  invite: [
    { mine: boolean; person: string | null; role: string | null; uses: number; expires: string },
    Invite & { key: string; known_person: boolean },
  ];
  "invite.list": [null, { invites: Invite[] }];
  "invite.revoke": [{ id: string }, Invite];
}
