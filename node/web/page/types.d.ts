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
        /**
         * Only the lines of the task whose id starts with this.
         */
        task?: string | null;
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
 * Lists the slash commands, for a menu or for completion.
 */
export type ListSlashCommands = null;
/**
 * Takes a snapshot of the checkout that holds this path. For a caller inside a task, a relative
 * path starts at the task's folder.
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
 * For each other machine in a thread, how much of the thread it is known to have received.
 */
export type GetReach = string;
export type ShowThread = string;
export type Anchor =
  | ("start" | "end")
  | {
      message: MessageId;
    };
/**
 * Lists the answers that Bedos are writing in a thread, each with its text so far. `watch` streams
 * the same text piece by piece.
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
   * Until when the same asker may repeat the request without a new card.
   */
  repeat_until: Stamp | null;
}
/**
 * Reads the details of a machine, and optionally of one of its Bedos, that the board does not
 * show. Another machine answers only if this one holds `configure` there.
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
   * The Bedo's own program, as a command line.
   */
  program: string | null;
  loadout: Name | null;
  /**
   * The Bedo is declared in the roster file, and can be changed only there.
   */
  declared: boolean;
}
export interface Loadout {
  name: Name;
  harness: Name | null;
  model: string | null;
  kits: Name[];
  /**
   * Why the loadout cannot be used on this machine; null if it can.
   */
  lacks: string | null;
  /**
   * The version that its harness gave when it last started.
   */
  version: string | null;
  /**
   * Why its harness may act without asking for approval, or may not work as the node expects.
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
   * Whether this is the machine of the node that you called.
   */
  local: boolean;
  /**
   * Whether the node that you called can reach the machine now. A machine can be `online`,
   * because another member sees it, without being `linked`.
   */
  linked: boolean;
  link: Link | null;
  relay: boolean;
  keeper: boolean;
  /**
   * Whether the machine was removed from the fleet. This is true only in the event that
   * announces the removal, and in the removed machine's own `status`.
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
   * The loadout that the Bedo runs on; null if its machine has no harness for it.
   */
  loadout: string | null;
  origin: BedoOrigin | null;
  /**
   * The Bedo that spawned this one, or else the person who owns its machine.
   */
  owner: string;
  pane: string | null;
  /**
   * False for a spawned worker that has not called `ready` yet.
   */
  ready: boolean;
  /**
   * When the Bedo was last active; null while it is working.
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
   * `quic` or `tcp`. For a relayed link, this is the transport to the relay.
   */
  transport: string;
  /**
   * The relay, if the link is relayed.
   */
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
   * The machines on which the grant holds; null means every machine.
   */
  on: string[] | null;
  commands: string[];
  bedo: Name | null;
  project: Name | null;
  uses: number | null;
  /**
   * How many of its `uses` are spent. Only the machine on which it holds knows this.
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
   * The invited person is or was in the fleet, so the new machine gets their existing threads.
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
 * The current state of the task that a message refers to.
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
   * How long the turns that the messages start may wait for their machines.
   */
  start_within?: Period | null;
}
/**
 * The current state of the task that a message refers to.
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
   * The Bedos that the message brought into the thread.
   */
  invited: string[];
  /**
   * Which Bedos the message was meant for but did not wake, and why. The same notice is posted
   * in the thread.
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
   * In a direct thread, also post the answer as a notice, unless it holds something that not
   * every machine may know.
   */
  keep?: boolean;
  /**
   * If the command's task needs approval, keep waiting for up to the usual ten seconds instead
   * of answering `needs_person` at once.
   */
  wait_for_card?: boolean;
}
export interface SlashAnswer {
  /**
   * The answer, to show to a person. Its tables need a fixed-width font.
   */
  text: string;
  state: SlashState;
  /**
   * The tasks that the command started and that are still under way.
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
   * Set if this task's message was merged into another turn: the id of that turn's task.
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
   * The executing machine cannot be reached now, so `state` is the last one that it reported.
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
   * The size of the git pack that the executing machine needed for the task's code.
   */
  sent_bytes: number;
  warnings: string[];
  history: Transition[];
}
/**
 * What a task changed in the checkout that it was sent.
 */
export interface Changes {
  /**
   * The commit on the task's branch that holds the snapshot.
   */
  base: Oid;
  /**
   * The last commit on that branch.
   */
  tip: Oid;
  files: number;
  added: number;
  removed: number;
  /**
   * Shell commands with which the user can review the changes and apply them.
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
 * The progress, in bytes, of sending a task's inputs or of fetching its outputs.
 */
export interface Transfer {
  /**
   * True while the outputs are coming back.
   */
  back: boolean;
  done: number;
  total: number;
}
export interface Transition {
  state: State;
  at: Stamp;
  /**
   * The machine that reported this state.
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
   * The snapshot's id. Pass it as `terms.snapshot` to `exec` or `handoff`.
   */
  id: Digest;
  /**
   * Warnings for the user: what the snapshot leaves out, and what it sends unfiltered.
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
   * How many records other machines have yet to acknowledge.
   */
  outbox: number;
  /**
   * How many sealed records this node holds for other machines, as their keeper.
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
 * Reads a task's stored output from the given offsets, without waiting for more.
 */
export interface ReadTail {
  id: TaskId;
  /**
   * The byte offsets in stdout and stderr to start at. Pass the `at` of the previous answer.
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
   * How many bytes before this piece are missing, because the executor no longer keeps them.
   */
  skipped: number;
  bytes: Base64;
}
/**
 * Streams each change to the tasks, and answers when all have ended or the timeout has passed.
 */
export interface WaitForTasks {
  ids: TaskId[];
  timeout?: Period | null;
  /**
   * Also answer as soon as every task that has not ended is waiting for a card.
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
   * The machine holds every message up to this cursor.
   */
  through: number;
}
/**
 * Reads the messages around one place in a thread. The cost does not grow with the thread.
 */
export interface ReadWindow {
  thread: string;
  anchor: Anchor;
  /**
   * How many messages to return on each side of the anchor. Long messages are clipped unless
   * this is 0, so use 0 to read one message whole.
   */
  radius: number;
}
export interface Window {
  messages: Placed[];
  /**
   * Whether the thread has messages before these.
   */
  earlier: boolean;
  /**
   * Whether the thread has messages after these.
   */
  later: boolean;
}
/**
 * The current state of the task that a message refers to.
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
   * The cursor at which the message arrived on this node, as in the events of `watch`.
   */
  cursor: number;
  /**
   * `text` is only the start of the message.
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
   * The message in which the finished answer was posted; null until then.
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
 * The next piece of an answer that a Bedo is still writing. Append it to the earlier pieces.
 */
export interface Reply {
  thread: ThreadId;
  task: TaskId;
  author: string;
  text: string;
}
