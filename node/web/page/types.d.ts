// Generated from `bedo schema` by `node tests/browser/types.js`. Do not edit it.

export type CardId = string;
export type ThreadId = string;
export type TaskId = string;
export type Right = ("logs" | "maintain") | "talk" | "exec" | "code" | "configure";
export type Stamp = string;
export type CardState = "waiting" | "approved" | "denied" | "expired" | "withdrawn";
/**
 * The name of a machine, a Bedo or a project.
 */
export type Name = string;
/**
 * A length of time, such as `90s`, `15m` or `7d`.
 */
export type Period = string;
export type GetBoard = Where;
/**
 * Something a machine says of itself: a tag, its platform, a tool or a harness.
 */
export type Tag = string;
export type MachineId = string;
/**
 * A machine's rank in the fleet, lowest first.
 */
export type Role = "guest" | "member" | "admin" | "owner";
/**
 * How a Bedo came to be.
 */
export type BedoOrigin = "recruited" | "declared" | "registered" | "spawned" | "unknown";
export type LinkKind = "direct" | "relayed";
/**
 * The machines that lack many messages of the threads that they share with this one.
 */
export type ListFarBehind = null;
export type RecordId = string;
export type Digest = string;
/**
 * A path that stays inside its folder, and out of any repository's own files.
 */
export type InnerPath = string;
export type InviteId = string;
export type ListInvites = null;
/**
 * Something done to the executing node itself.
 */
export type Manage =
  | ("show_config" | "show_log" | "restart")
  | {
      set_config: {
        key: string;
        value?: string | null;
      };
    }
  | {
      recruit: Recruit;
    }
  | {
      retire: Name;
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      add_routine: [Name, RoutineDefinition];
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      run_routine: [Name, string];
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      remove_routine: [Name, string];
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      new_session: [Name, ThreadId];
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      stop_turns: [Name, ThreadId];
    }
  | {
      read_log: {
        level?: string | null;
        within_ms?: number | null;
        lines: number;
      };
    }
  | {
      skill: SkillAction;
    }
  | {
      gate: string;
    };
export type SkillAction =
  | "list"
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      install: [SkillSource, Name | null];
    }
  | {
      update: Name;
    }
  | {
      remove: Name;
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      fork: [Name, Name | null];
    }
  | {
      /**
       * @minItems 3
       * @maxItems 3
       */
      write: [Name, InnerPath, string];
    }
  | {
      merge: Name;
    }
  | {
      publish: Name;
    }
  | {
      unpublish: Name;
    };
export type SkillSource =
  | {
      git: {
        url: string;
        path?: InnerPath | null;
      };
    }
  | {
      fleet: {
        name: Name;
        machine?: string | null;
      };
    };
export type MessageId = string;
export type MessageKind = "text" | "notice" | "task" | "card" | "link";
export type Category = "HANDOFF" | "BLOCKED" | "DECISION" | "INFO";
/**
 * It only ever moves forward, so the order in which changes arrive does not matter.
 */
export type LetterState = "unread" | "returned" | "read" | "acked";
export type State =
  | ("running" | "completed" | "failed" | "cancelled" | "denied" | "expired")
  | "queued"
  | "sent"
  | "delivered"
  | "waiting"
  | "lost";
export type When = "idle" | "now";
export type SlashState = "done" | "needs_person" | "timed_out";
export type SlashSubject =
  | ("board" | "cards")
  | {
      thread: ThreadId;
    };
export type SlashProgress =
  | {
      task: Task;
    }
  | {
      if_stopped: string;
    };
export type TaskKind = ("exec" | "handoff" | "turn" | "routine" | "configure") | "report" | "commit";
/**
 * The id of a git object.
 */
export type Oid = string;
export type Checksum = string;
/**
 * The commands, for a menu.
 */
export type ListSlashCommands = null;
/**
 * Of the checkout that holds this path. In a task, a relative one starts at the task's folder.
 */
export type TakeSnapshot = string;
export type GetStatus = null;
export type FleetId = string;
export type CancelTask = string;
export type ReadDiff = string;
export type RetryTask = string;
export type ShowTask = string;
export type Base64 = string;
export type Edit =
  | {
      invite: string[];
    }
  | {
      remove: string[];
    }
  | {
      title: string;
    }
  | {
      lead: string | null;
    }
  | {
      archived: boolean;
    };
export type ThreadKind = "group" | "direct" | "desk";
/**
 * How far a thread is known to have reached on each of its other machines.
 */
export type GetReach = string;
export type ShowThread = string;
export type Anchor =
  | ("start" | "end")
  | {
      message: MessageId;
    };
/**
 * The replies in a thread as far as this node has heard them, which `watch` gives piece by piece.
 */
export type ListWriting = string;
export type Event =
  | {
      event: "ready";
    }
  | {
      event: "machine";
      cursor: number;
      machine: Machine;
    }
  | {
      event: "message";
      cursor: number;
      message: Message;
    }
  | {
      event: "task";
      cursor: number;
      task: Task;
    }
  | {
      event: "card";
      cursor: number;
      card: Card;
    }
  | {
      event: "reply";
      cursor: number;
      reply: Reply;
    };

export interface Operations {
  approvals: {
    args: ListCards;
    output: Cards;
  };
  "bedo.sheet": {
    args: ReadSheet;
    output: Sheet;
  };
  "card.answer": {
    args: AnswerCard;
    output: Card;
  };
  fleet: {
    args: GetBoard;
    output: Board;
  };
  "fleet.behind": {
    args: ListFarBehind;
    output: MachineId[];
  };
  "grant.revoke": {
    args: RevokeGrant;
    output: Grant;
  };
  grants: {
    args: ListGrants;
    output: Grants;
  };
  handoff: {
    args: Handoff;
    output: TaskId;
  };
  invite: {
    args: NewInvite;
    output: Invitation;
  };
  "invite.list": {
    args: ListInvites;
    output: Invites;
  };
  "invite.revoke": {
    args: RevokeInvite;
    output: Invite;
  };
  manage: {
    args: ManageMachine;
    output: TaskId;
  };
  read: {
    args: Read;
    output: Messages;
  };
  say: {
    args: Say;
    output: Said[];
  };
  search: {
    args: Search;
    output: Messages;
  };
  slash: {
    args: RunSlash;
    output: SlashAnswer;
    item: SlashProgress;
  };
  "slash.list": {
    args: ListSlashCommands;
    output: SlashCommand[];
  };
  snapshot: {
    args: TakeSnapshot;
    output: Taken;
  };
  status: {
    args: GetStatus;
    output: Status;
  };
  "task.cancel": {
    args: CancelTask;
    output: Task;
  };
  "task.diff": {
    args: ReadDiff;
    output: Diff;
  };
  "task.retry": {
    args: RetryTask;
    output: TaskId;
  };
  "task.show": {
    args: ShowTask;
    output: Task;
  };
  "task.tail": {
    args: ReadTail;
    output: Tail;
  };
  "task.wait": {
    args: WaitForTasks;
    output: Tasks;
    item: Task;
  };
  tasks: {
    args: ListTasks;
    output: Tasks;
  };
  "thread.edit": {
    args: EditThread;
    output: Thread;
  };
  "thread.new": {
    args: NewThread;
    output: Thread;
  };
  "thread.reach": {
    args: GetReach;
    output: Reached[];
  };
  "thread.show": {
    args: ShowThread;
    output: Thread;
  };
  "thread.window": {
    args: ReadWindow;
    output: Window;
  };
  "thread.writing": {
    args: ListWriting;
    output: Writing[];
  };
  threads: {
    args: ListThreads;
    output: Threads;
  };
  watch: {
    args: Watch;
    output: null;
    item: Event;
  };
}
export interface ListCards {
  /**
   * Also the last 200 that were settled or have expired
   */
  all: boolean;
}
export interface Cards {
  cards: Card[];
}
export interface Card {
  id: CardId;
  machine: string;
  thread: ThreadId | null;
  task: TaskId;
  needs: Right;
  summary: string;
  asker: string;
  reason: string;
  /**
   * The machines from which it can be answered.
   */
  approvers: string[];
  expires: Stamp;
  state: CardState;
  answered_by: string | null;
  /**
   * Until when the same asker may repeat the request unasked.
   */
  repeat_until: Stamp | null;
}
/**
 * What the board does not show. Another machine tells it only to a holder of `configure`.
 */
export interface ReadSheet {
  machine: string;
  bedo?: Name | null;
}
export interface Sheet {
  bedo: Particulars | null;
  loadouts: Loadout[];
  /**
   * What is wrong in the machine's roster file.
   */
  roster_warnings: string[];
}
export interface Particulars {
  charter: string;
  project: Name | null;
  folder: string | null;
  /**
   * As a command line.
   */
  program: string | null;
  loadout: Name | null;
  /**
   * The roster file declares it, so only that file changes it.
   */
  declared: boolean;
}
export interface Loadout {
  name: Name;
  harness: Name | null;
  model: string | null;
  kits: Name[];
  /**
   * Why it cannot be used here.
   */
  lacks: string | null;
  /**
   * The version that its harness gave when it last started.
   */
  version: string | null;
  /**
   * Why its harness may act with no card, or may not work as the node expects.
   */
  warning: string | null;
}
export interface AnswerCard {
  /**
   * The card's id or its task's.
   */
  id: string;
  allow: boolean;
  repeat_for?: Period | null;
}
/**
 * Conditions on a machine, all of which must hold.
 */
export interface Where {
  /**
   * The machine with this name
   */
  machine?: string | null;
  /**
   * A machine with this tag
   */
  tags?: Tag[];
  /**
   * A machine of this platform: linux or macos
   */
  platform?: Tag | null;
  /**
   * A machine on which this tool was found
   */
  tools?: Tag[];
  /**
   * A machine on which this agent harness was found
   */
  harnesses?: Tag[];
}
export interface Board {
  machines: Machine[];
}
export interface Machine {
  name: Name;
  id: MachineId;
  person: string;
  role: Role;
  online: boolean;
  last_seen: Stamp | null;
  tags: Tag[];
  platform: string;
  arch: string;
  tools: Tag[];
  harnesses: Tag[];
  version: string;
  running: number;
  bedos: Bedo[];
  projects: Name[];
  /**
   * Whether this is the machine that answers.
   */
  local: boolean;
  /**
   * Whether this machine can reach it now. Another may see it online while this one cannot.
   */
  linked: boolean;
  link: Link | null;
  relay: boolean;
  keeper: boolean;
  /**
   * True only in the event that announces its removal, and in its own status.
   */
  removed: boolean;
}
export interface Bedo {
  id: Name;
  handle: string;
  name: string;
  job: string;
  status: string | null;
  status_at: Stamp | null;
  working: boolean;
  routines: Routine[];
  machine: Name;
  online: boolean;
  icon: string | null;
  /**
   * What it runs on; `None` if its machine has no harness for it.
   */
  loadout: string | null;
  origin: BedoOrigin | null;
  /**
   * The Bedo that spawned it, or else its machine's person.
   */
  owner: string;
  pane: string | null;
  /**
   * False for a worker that has yet to report.
   */
  ready: boolean;
  /**
   * When it last did something, unless it works now.
   */
  idle_since: Stamp | null;
}
export interface Routine {
  bedo: string;
  label: string;
  clock: string;
  next: Stamp | null;
}
export interface Link {
  kind: LinkKind;
  /**
   * `quic` or `tcp`; of a relayed link, the way to the relay.
   */
  transport: string;
  via: Name | null;
  rtt_ms: number | null;
}
export interface RevokeGrant {
  id: string;
}
export interface Grant {
  id: RecordId;
  parent: RecordId | null;
  from: string;
  to: string;
  allow: Right[];
  /**
   * `None` is every machine.
   */
  on: string[] | null;
  commands: string[];
  bedo: Name | null;
  project: Name | null;
  uses: number | null;
  /**
   * Known only on the machine that counts them.
   */
  used: number | null;
  expires: Stamp;
  delegate: boolean;
  /**
   * `active`, `used`, `expired`, `revoked` or `void`.
   */
  state: string;
  /**
   * The machines that have revoked it for themselves, while it stands for any others.
   */
  revoked_on?: string[];
  note?: string;
}
export interface ListGrants {
  /**
   * Also those that expired more than a day ago
   */
  all: boolean;
}
export interface Grants {
  grants: Grant[];
}
export interface Handoff {
  place: Where;
  terms: Terms;
  to?: string | null;
  thread?: string | null;
  text: string;
}
export interface Terms {
  /**
   * Work in the folder that has this name on that machine
   */
  project?: Name | null;
  /**
   * The id that the operation `snapshot` gave.
   */
  snapshot?: Digest | null;
  /**
   * Bring back the files that match, ignored ones too
   */
  artifacts?: InnerPath[];
  /**
   * Do not start it later than this [default: 15m]
   */
  start_within?: Period | null;
  /**
   * End it after this long [default: 1h]
   */
  max_runtime?: Period | null;
  /**
   * When a Bedo asks: give it no report on how the work ends
   */
  no_notify?: boolean;
}
export interface NewInvite {
  /**
   * For another machine of yours, with the highest role that you may give
   */
  mine: boolean;
  /**
   * For a machine of this person, who may be new
   */
  person?: string | null;
  /**
   * admin, member or guest [default: member]
   */
  role?: Role | null;
  /**
   * How many machines may join with the key
   */
  uses: number;
  /**
   * How long the key works
   */
  expires: Period;
  /**
   * How long each machine stays a member [default: until it is removed]
   */
  member_for?: Period | null;
}
export interface Invitation {
  key: string;
  /**
   * Its person is or was in the fleet, so the newcomer gets threads that exist already.
   */
  known_person: boolean;
  id: InviteId;
  role: Role;
  person: string | null;
  uses: number;
  used: number;
  expires: Stamp;
  member_for: Period | null;
  /**
   * `open`, `used`, `expired` or `revoked`.
   */
  state: string;
}
export interface Invites {
  invites: Invite[];
}
export interface Invite {
  id: InviteId;
  role: Role;
  person: string | null;
  uses: number;
  used: number;
  expires: Stamp;
  member_for: Period | null;
  /**
   * `open`, `used`, `expired` or `revoked`.
   */
  state: string;
}
export interface RevokeInvite {
  id: string;
}
export interface ManageMachine {
  machine: string;
  action: Manage;
}
/**
 * Makes a Bedo, or changes the given fields of one that exists.
 */
export interface Recruit {
  id: Name;
  name?: string | null;
  job?: string | null;
  charter?: string | null;
  project?: Name | null;
  /**
   * With a harness too, this is the command that speaks ACP.
   */
  program?: string[] | null;
  harness?: Name | null;
  loadout?: Name | null;
}
/**
 * A turn that a Bedo takes by the clock.
 */
export interface RoutineDefinition {
  label: string;
  goal: string;
  clock: Clock;
  /**
   * It also runs when the node starts.
   */
  at_start: boolean;
  /**
   * The id or title of the group in which it runs; without one, the Bedo's desk.
   */
  thread?: string | null;
  /**
   * A shell command that prints items. With one, the Bedo wakes only for new items.
   */
  probe?: string | null;
}
/**
 * A clock as a person wrote it.
 */
export interface Clock {
  every?: string | null;
  at?: string | null;
  cron?: string | null;
  tz?: string | null;
}
export interface Read {
  thread: string;
  /**
   * The last N messages [default: 50]
   */
  last?: number | null;
  /**
   * Every message
   */
  all: boolean;
  /**
   * What has arrived since you last read it
   */
  unread: boolean;
}
export interface Messages {
  messages: Message[];
}
/**
 * How the task in a message stands now.
 */
export interface Message {
  id: MessageId;
  thread: ThreadId;
  author: string;
  machine: string;
  at: Stamp;
  kind: MessageKind;
  text: string;
  masked: number;
  task?: TaskId;
  card?: CardId;
  url?: string;
  mail?: Mail;
  title?: string;
  project?: Name | null;
  loadout?: string | null;
  state?: State;
  last_line?: string | null;
}
export interface Mail {
  to: string;
  category: Category;
  subject: string;
  work: string | null;
  state: LetterState;
  pending: boolean;
}
/**
 * Posts each text as a message, all in one commit.
 */
export interface Say {
  thread: string;
  texts: string[];
  when?: When & string;
  /**
   * How long the turns that it asks for may wait for their machines.
   */
  start_within?: Period | null;
}
/**
 * How the task in a message stands now.
 */
export interface Said {
  id: MessageId;
  thread: ThreadId;
  author: string;
  machine: string;
  at: Stamp;
  kind: MessageKind;
  text: string;
  masked: number;
  task?: TaskId;
  card?: CardId;
  url?: string;
  mail?: Mail;
  title?: string;
  project?: Name | null;
  loadout?: string | null;
  state?: State;
  last_line?: string | null;
  tasks: TaskId[];
  /**
   * The Bedos that it brought into the thread.
   */
  invited: string[];
  /**
   * Whom it was meant for and did not wake, and why. The thread is told the same.
   */
  notice?: string;
}
export interface Search {
  /**
   * Found anywhere in a message, whatever its letter case
   */
  text: string;
  /**
   * Only in this thread
   */
  thread?: string | null;
  /**
   * The newest N that match
   */
  last: number;
}
/**
 * Runs a slash command in a thread. The command calls other operations as the same caller, and
 * each of them checks that caller as if it had been called directly.
 */
export interface RunSlash {
  thread: string;
  /**
   * The command as it was typed, such as `/stop @scout`.
   */
  line: string;
  /**
   * In a direct thread, also post the answer as a notice if it holds only what every machine
   * knows.
   */
  keep?: boolean;
  /**
   * Go on waiting, for the usual ten seconds, while a card holds the command's task.
   */
  wait_for_card?: boolean;
}
export interface SlashAnswer {
  /**
   * For people. Its tables need a font of fixed width.
   */
  text: string;
  state: SlashState;
  /**
   * The tasks that it has left under way.
   */
  tasks: TaskId[];
  /**
   * What the text is about. A client with a view of that may open the view instead.
   */
  subject: SlashSubject | null;
}
export interface Task {
  id: TaskId;
  kind: TaskKind;
  state: State;
  /**
   * The machine that executes it, once that is known.
   */
  machine: string | null;
  /**
   * The machine that asked.
   */
  origin: string;
  bedo: string | null;
  thread: ThreadId | null;
  project: Name | null;
  loadout: string | null;
  /**
   * The task whose turn also answers this one's message.
   */
  joined: TaskId | null;
  summary: string;
  exit_code: number | null;
  output: string | null;
  answer: string | null;
  error: string | null;
  error_code: string | null;
  card: CardId | null;
  /**
   * Why it has not started or ended, in words.
   */
  note: string | null;
  /**
   * Its machine cannot be asked now, so `state` is the last that was heard.
   */
  out_of_reach: boolean;
  /**
   * The machine that has the work, or its result, now: the asker, a keeper or the executor.
   */
  held_by: string | null;
  deadline: Stamp | null;
  branch: string | null;
  changes: Changes | null;
  artifacts: Artifact[];
  transfer: Transfer | null;
  /**
   * The size of the pack that its executor needed.
   */
  sent_bytes: number;
  warnings: string[];
  history: Step[];
}
/**
 * What a task changed in the checkout that it was sent.
 */
export interface Changes {
  /**
   * The snapshot, and the last commit on top of it, as the branch has them.
   */
  base: Oid;
  tip: Oid;
  files: number;
  added: number;
  removed: number;
  /**
   * To review it, and to take it in.
   */
  commands: string[];
}
export interface Artifact {
  path: InnerPath;
  size: number;
  sha256: Checksum;
  executable: boolean;
}
/**
 * How far the code has got on its way out, or the results on their way back.
 */
export interface Transfer {
  back: boolean;
  done: number;
  total: number;
}
export interface Step {
  state: State;
  at: Stamp;
  /**
   * The machine that says so.
   */
  machine: string;
}
export interface SlashCommand {
  /**
   * Such as `/stop`.
   */
  name: string;
  /**
   * Such as `/stop [@BEDO]`.
   */
  usage: string;
  does: string;
}
export interface Taken {
  /**
   * What `exec` and `handoff` name it by.
   */
  id: Digest;
  /**
   * What will be missing on the other machine, and what it can read that git would hide.
   */
  gaps: string[];
}
export interface Status {
  running: boolean;
  pid: number;
  home: string;
  fleet: FleetId;
  machine: Machine;
  addresses: string[];
  machines: number;
  online: number;
  /**
   * Records that other machines have yet to acknowledge.
   */
  outbox: number;
  /**
   * Sealed records that it holds for others, as a keeper.
   */
  kept: number;
  /**
   * What a person should know or put right.
   */
  warnings: string[];
}
export interface Diff {
  patch: string;
  clipped: boolean;
}
/**
 * The next of a task's stored output, without waiting for more.
 */
export interface ReadTail {
  id: TaskId;
  /**
   * How much of stdout and of stderr the reader has.
   *
   * @minItems 2
   * @maxItems 2
   */
  at: [number, number];
}
export interface Tail {
  pieces: Output[];
  /**
   * @minItems 2
   * @maxItems 2
   */
  at: [number, number];
}
export interface Output {
  stderr: boolean;
  /**
   * Bytes before these that the executor no longer keeps.
   */
  skipped: number;
  bytes: Base64;
}
/**
 * Streams each change, and answers when all have ended or the time is up.
 */
export interface WaitForTasks {
  ids: TaskId[];
  timeout?: Period | null;
  /**
   * Also answer when cards hold all that have not ended.
   */
  until_card: boolean;
}
export interface Tasks {
  tasks: Task[];
}
export interface ListTasks {
  /**
   * The newest N, besides all that have not ended
   */
  last: number;
  /**
   * Only those in this state
   */
  state?: State | null;
}
export interface EditThread {
  thread: string;
  edit: Edit;
}
export interface Thread {
  id: ThreadId;
  kind: ThreadKind;
  title: string;
  lead: string | null;
  participants: string[];
  /**
   * The machines that hold its text.
   */
  machines: string[];
  unread: number;
  archived: boolean;
}
export interface NewThread {
  title: string;
  /**
   * A person, or a Bedo's @handle, to bring in
   */
  with: string[];
}
export interface Reached {
  machine: Name;
  /**
   * It holds every message up to this cursor.
   */
  through: number;
}
/**
 * The messages around one place in a thread. Its cost does not grow with the thread.
 */
export interface ReadWindow {
  thread: string;
  anchor: Anchor;
  /**
   * How many messages on each side of the anchor. With none, its message is never clipped.
   */
  radius: number;
}
export interface Window {
  messages: Placed[];
  /**
   * Whether the thread goes on before these, and after them.
   */
  earlier: boolean;
  later: boolean;
}
/**
 * How the task in a message stands now.
 */
export interface Placed {
  id: MessageId;
  thread: ThreadId;
  author: string;
  machine: string;
  at: Stamp;
  kind: MessageKind;
  text: string;
  masked: number;
  task?: TaskId;
  card?: CardId;
  url?: string;
  mail?: Mail;
  title?: string;
  project?: Name | null;
  loadout?: string | null;
  state?: State;
  last_line?: string | null;
  /**
   * When it arrived here, as in `watch`.
   */
  cursor: number;
  /**
   * Its text is only the start of what was said.
   */
  clipped: boolean;
}
export interface Writing {
  task: TaskId;
  author: string;
  text: string;
  /**
   * When its first words came.
   */
  since: Stamp;
  /**
   * The message that has taken its place.
   */
  message: MessageId | null;
}
export interface ListThreads {
  /**
   * Also those that are archived
   */
  all?: boolean;
}
export interface Threads {
  threads: Thread[];
}
export interface Watch {
  /**
   * Only the messages, tasks and cards of this thread
   */
  thread?: string | null;
  /**
   * Start after this cursor, not from now
   */
  since?: number | null;
}
/**
 * The next words of an answer that is being written.
 */
export interface Reply {
  thread: ThreadId;
  task: TaskId;
  author: string;
  text: string;
}
