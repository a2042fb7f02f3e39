// Generated from `bedo schema` by `node tests/browser/types.js`. Do not edit it.

/**
 * Ends the allowance with this id.
 */
export type RevokeAllowance = string;
export type CardId = string;
export type ThreadId = string;
export type TaskId = string;
export type Right = ("logs" | "maintain") | "talk" | "exec" | "code" | "configure" | "forward";
export type Stamp = string;
export type CardState = "waiting" | "approved" | "denied" | "expired" | "withdrawn";
export type CardKind =
  | ("command" | "edit" | "read" | "fetch" | "plan" | "tool" | "question")
  | "commit"
  | "secret"
  | "pick"
  | "gate"
  | "app"
  | "other";
/**
 * The name of a machine, a Bedo or a project.
 */
export type Name = string;
/**
 * A length of time, such as `90s`, `15m` or `7d`.
 */
export type Period = string;
export type ListAllowances = null;
export type Called =
  | {
      answer: AppAnswer;
    }
  | {
      task: TaskId;
    };
export type AppChange =
  | ("remove" | "publish" | "unpublish")
  | {
      fork: Name | null;
    }
  | {
      share: string;
    }
  | {
      unshare: string;
    };
export type AppContent =
  | {
      files: AppFiles;
    }
  | {
      edits: AppFiles;
    }
  | {
      install: SkillSource;
    }
  | "update"
  | "merge"
  | {
      server: McpServer;
    };
export type Base64 = string;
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
/**
 * A path that stays inside its folder, and out of any repository's own files.
 */
export type InnerPath = string;
/**
 * Who may call an aperture, in the words of MCP Apps. A person at the command line may call any.
 */
export type Audience = "model" | "app";
export type Digest = string;
export type Nonce = string;
export type Checksum = string;
export type TaskKind =
  | ("exec" | "handoff" | "turn" | "routine" | "configure")
  | "report"
  | "commit"
  | "question"
  | "workflow"
  | "shell"
  | "copy"
  | "forward"
  | "app";
export type RecordId = string;
export type State =
  | ("running" | "completed" | "failed" | "cancelled" | "denied" | "expired")
  | "queued"
  | "sent"
  | "delivered"
  | "waiting"
  | "lost";
export type CrewChange =
  | ("pause" | "resume" | "remove")
  | {
      take: string;
    };
/**
 * A crew is named as `NAME`, or as `NAME@MACHINE` if several machines have one of that name.
 */
export type ShowCrew = string;
/**
 * How a ticket's work leaves the machine.
 */
export type Delivery = "pull-request" | "push" | "branch";
export type TicketState =
  | ("working" | "checking" | "reviewing" | "pushing" | "merged")
  | "stuck"
  | "waiting"
  | "open"
  | "queued"
  | "listed"
  | "closed"
  | "done"
  | "stopped";
export type ListCrews = null;
/**
 * Ends the pairing of the device with this id or name, and its open calls.
 */
export type RevokeDevice = string;
export type DeviceId = string;
export type ListDevices = null;
/**
 * A kind of sandbox, the weakest first.
 */
export type SandboxLevel = "none" | "guarded" | "confined";
/**
 * The id of a git object.
 */
export type Oid = string;
export type StepKind = "text" | "thought" | "plan" | "command" | "edit" | "read" | "fetch" | "tool";
export type StepState = "running" | "completed" | "failed" | "denied";
export type ThreadKind = "group" | "direct" | "desk";
/**
 * Something a machine says of itself: a tag, its platform, a tool or a harness.
 */
export type Tag = string;
export type GetBoard = Where;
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
export type Revocable = "everywhere" | "here";
/**
 * Whether a turn in a project gets a workspace, or works in the project's own folder.
 */
export type Worktree = ("always" | "never") | "prefer";
export type InviteId = string;
export type ListInvites = null;
export type AnyValue = unknown;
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
       * @minItems 3
       * @maxItems 3
       */
      pause_routine: [Name, string, boolean];
    }
  | {
      show: View;
    }
  | {
      change_tags: TagChange;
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
    }
  | {
      pick: string;
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      ask: [ThreadId, Question[]];
    }
  | {
      /**
       * @minItems 3
       * @maxItems 3
       */
      ask_secret: [ThreadId, Name, string];
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      workspace: [TaskId, WorkspaceAction];
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      show_screen: [Name, number];
    }
  | {
      crew: CrewAction;
    };
/**
 * The least sandbox that work must get. Each value asks for all that those before it do, so several
 * requirements combine by `max`, and none can lower another.
 */
export type Isolation = ("none" | "guarded" | "confined") | "guarded_if_possible" | "offline";
/**
 * The colour behind a Bedo's icon.
 */
export type Colour = ("red" | "orange" | "yellow" | "green" | "teal" | "blue" | "purple" | "pink") | "auto";
/**
 * A list that a machine otherwise shows only to its own person.
 */
export type View =
  | ("tags" | "loadouts")
  | {
      audit: {
        last: number;
      };
    }
  | {
      tasks: {
        last: number;
      };
    };
export type TagChange =
  | {
      set: Tag[];
    }
  | {
      add: Tag[];
    }
  | {
      remove: Tag[];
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
export type WorkspaceAction = "close" | "collect" | "apply";
export type CrewAction =
  | {
      new: CrewTerms;
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      pause: [Name, boolean];
    }
  | {
      remove: Name;
    }
  | {
      /**
       * @minItems 2
       * @maxItems 2
       */
      take: [Name, string];
    }
  | {
      declare: CrewTerms;
    }
  | {
      enlist: Enlistment;
    }
  | {
      discharge: Name;
    }
  | {
      lesson: {
        thread: ThreadId;
        bedo: Name;
        text: string;
      };
    }
  | {
      publish: Publication;
    };
export type GetMarket = null;
/**
 * What a listing is to this machine.
 */
export type ListingState = ("available" | "installed") | "name_taken" | "outdated" | "own";
export type NoteId = string;
export type RemoveNote = string;
/**
 * The shape of the request that a target gets.
 */
export type TargetFormat = "ntfy" | "slack" | "json";
/**
 * What a person can be notified of.
 */
export type Occasion = ("failed" | "finished" | "mention") | "card";
export type TargetId = string;
/**
 * Lists the targets of this machine's person, and all that this machine keeps.
 */
export type ListTargets = null;
export type RemoveTarget = string;
/**
 * Sends a test to the target with this id, or with null to each. A failure shows in that target's `error`.
 */
export type TestTargets = string | null;
export type MessageId = string;
export type MessageKind = "text" | "notice" | "task" | "card" | "link";
export type Category = "HANDOFF" | "BLOCKED" | "DECISION" | "INFO";
/**
 * It only ever moves forward, so the order in which changes arrive does not matter.
 */
export type LetterState = "unread" | "returned" | "read" | "acked";
/**
 * Lists the reservations in one repository, or with null in all of them.
 */
export type ListReservations = Repository | null;
/**
 * Paths from the top of a repository. `*` and `?` stay within one name and `**` does not. All else
 * is literal, brackets too, and a path with no wildcard also covers what is below it.
 */
export type Scope = string;
export type When = "idle" | "now";
export type ListSecrets = null;
export type RemoveSecret = Name;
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
/**
 * One of xterm's 256 colours, or red, green and blue.
 */
export type Ink = number | [number, number, number];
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
/**
 * Brings a desk up to date, as `read` does, but marks nothing as read. Other threads are always kept current.
 */
export type FetchThread = string;
/**
 * For each other machine in a thread, how much of the thread it is known to have received.
 */
export type GetReach = string;
export type ShowThread = string;
/**
 * The latest 200 turns in a thread of which this machine has steps, oldest first.
 */
export type ListTurns = string;
export type Anchor =
  | ("start" | "end")
  | "unread"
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
    }
  | {
      event: "step";
      cursor: number;
      thread: ThreadId;
      task: TaskId;
      author: string;
      step: Step;
    }
  | {
      event: "app_state";
      cursor: number;
      thread: ThreadId;
      app: Name;
    }
  | {
      event: "crew";
      cursor: number;
      name: Name;
    }
  | {
      event: "memory";
      cursor: number;
    };
export type ApplyWorkflow = string;
export type WorkflowId = string;
export type CancelWorkflow = string;
export type ShowWorkflow = string;
/**
 * Merges what has not been applied yet into the checkout that was sent, or the project's folder.
 */
export type ApplyWorkspace = WhichWorkspace;
export type CloseWorkspace = WhichWorkspace;
/**
 * All that differs in a workspace from the checkout or the commit that it was made of.
 */
export type DiffWorkspace = WhichWorkspace;
/**
 * Has this machine's node forward a workspace's shared port, for as long as that stays shared and the node runs.
 */
export type OpenSharedPort = WhichWorkspace;

export interface Operations {
  "allowance.revoke": {
    args: RevokeAllowance;
    output: Card;
  };
  allowances: {
    args: ListAllowances;
    output: Allowances;
  };
  "app.call": {
    args: CallApp;
    output: Called;
  };
  "app.change": {
    args: ChangeApp;
    output: TaskId;
  };
  "app.put": {
    args: PutApp;
    output: TaskId;
  };
  "app.state": {
    args: ReadAppState;
    output: AppState;
  };
  "app.state.edit": {
    args: EditAppState;
    output: null;
  };
  "app.view": {
    args: ReadAppView;
    output: AppView;
  };
  approvals: {
    args: ListCards;
    output: Cards;
  };
  apps: {
    args: ListApps;
    output: Apps;
  };
  "attachment.piece": {
    args: UploadPiece;
    output: Nonce;
  };
  "attachment.read": {
    args: ReadAttachment;
    output: Base64;
  };
  "attachment.upload": {
    args: FinishUpload;
    output: Uploaded;
  };
  audit: {
    args: GetAudit;
    output: Audit;
  };
  "bedo.sheet": {
    args: ReadSheet;
    output: Sheet;
  };
  "card.answer": {
    args: AnswerCard;
    output: Card;
  };
  "config.set": {
    args: SetConfig;
    output: Setting;
  };
  "crew.change": {
    args: ChangeCrew;
    output: TaskId;
  };
  "crew.show": {
    args: ShowCrew;
    output: Crew;
  };
  crews: {
    args: ListCrews;
    output: Crews;
  };
  "device.revoke": {
    args: RevokeDevice;
    output: Device;
  };
  devices: {
    args: ListDevices;
    output: Devices;
  };
  digest: {
    args: GetDigest;
    output: MorningDigest;
  };
  exec: {
    args: Exec;
    output: TaskId[];
  };
  fleet: {
    args: GetBoard;
    output: Board;
  };
  "fleet.behind": {
    args: ListFarBehind;
    output: MachineId[];
  };
  "grant.new": {
    args: NewGrant;
    output: Grant;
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
  "machine.call": {
    args: CallOn;
    output: AnyValue;
    item: AnyValue;
  };
  manage: {
    args: ManageMachine;
    output: TaskId;
  };
  market: {
    args: GetMarket;
    output: Market;
  };
  "memory.add": {
    args: AddNote;
    output: Note;
  };
  "memory.edit": {
    args: EditNote;
    output: Note;
  };
  "memory.list": {
    args: ListNotes;
    output: Notes;
  };
  "memory.remove": {
    args: RemoveNote;
    output: Note;
  };
  "notify.add": {
    args: AddTarget;
    output: Targets;
  };
  "notify.list": {
    args: ListTargets;
    output: Targets;
  };
  "notify.remove": {
    args: RemoveTarget;
    output: Targets;
  };
  "notify.test": {
    args: TestTargets;
    output: Targets;
  };
  phone: {
    args: OfferPairing;
    output: Pairing;
  };
  read: {
    args: Read;
    output: Messages;
  };
  reservations: {
    args: ListReservations;
    output: Reservations;
  };
  say: {
    args: Say;
    output: Said[];
  };
  search: {
    args: Search;
    output: Matches;
  };
  "secret.list": {
    args: ListSecrets;
    output: Secrets;
  };
  "secret.remove": {
    args: RemoveSecret;
    output: Secret;
  };
  "secret.set": {
    args: SetSecret;
    output: Secret;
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
  "task.excerpt": {
    args: ReadExcerpt;
    output: Excerpt;
  };
  "task.retry": {
    args: RetryTask;
    output: TaskId;
  };
  "task.show": {
    args: ShowTask;
    output: Task;
  };
  "task.steps": {
    args: ReadSteps;
    output: Steps;
    item: Step;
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
  "terminal.type": {
    args: TypeKeys;
    output: null;
  };
  "terminal.watch": {
    args: WatchScreen;
    output: number | null;
    item: TerminalScreen;
  };
  terminals: {
    args: ListTerminals;
    output: Terminals;
  };
  "thread.edit": {
    args: EditThread;
    output: Thread;
  };
  "thread.fetch": {
    args: FetchThread;
    output: null;
  };
  "thread.new": {
    args: NewThread;
    output: Thread;
  };
  "thread.reach": {
    args: GetReach;
    output: Reached[];
  };
  "thread.seen": {
    args: MarkSeen;
    output: null;
  };
  "thread.show": {
    args: ShowThread;
    output: Thread;
  };
  "thread.turns": {
    args: ListTurns;
    output: Turns;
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
  usage: {
    args: GetUsage;
    output: UsageReport;
  };
  watch: {
    args: Watch;
    output: null;
    item: Event;
  };
  "workflow.apply": {
    args: ApplyWorkflow;
    output: Applied;
  };
  "workflow.cancel": {
    args: CancelWorkflow;
    output: Workflow;
  };
  "workflow.show": {
    args: ShowWorkflow;
    output: Workflow;
  };
  workflows: {
    args: ListWorkflows;
    output: Workflows;
  };
  "workspace.apply": {
    args: ApplyWorkspace;
    output: WorkspaceApplied;
  };
  "workspace.close": {
    args: CloseWorkspace;
    output: Closed;
  };
  "workspace.diff": {
    args: DiffWorkspace;
    output: Diff;
  };
  "workspace.open": {
    args: OpenSharedPort;
    output: SharedPort;
  };
  workspaces: {
    args: ListWorkspaces;
    output: Workspaces;
  };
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
   * Until when the same request, or those that fit `always`, need no new card.
   */
  repeat_until: Stamp | null;
  /**
   * Who wants to do what, in one sentence.
   */
  title: string;
  /**
   * The handle of the Bedo that asks.
   */
  bedo: string | null;
  /**
   * Who calls an app, in words.
   */
  caller: string | null;
  kind: CardKind & string;
  /**
   * The edit or the commit, as a patch.
   */
  diff: string | null;
  questions: Question[];
  /**
   * The name of the secret that a secret card asks for.
   */
  secret: Name | null;
  /**
   * A pattern for `always` that covers this request; null if none can.
   */
  suggestion: string | null;
  /**
   * The pattern of the later requests that its approval covers, until `repeat_until`.
   */
  always: string | null;
  /**
   * The reason that was given for denying it.
   */
  denial: string | null;
  answers: string[];
  /**
   * A paired phone may answer it.
   */
  for_devices: boolean;
  /**
   * This machine's answer, while it has yet to reach the card's machine. Only `approvals` reports it.
   */
  sent: SentAnswer | null;
}
export interface Question {
  text: string;
  /**
   * With none, the answer is free text.
   */
  choices?: string[];
  /**
   * Whether free text is taken besides the choices.
   */
  free_text?: boolean;
}
export interface SentAnswer {
  allow: boolean;
  /**
   * For how long it would also allow later requests.
   */
  repeat_for: Period | null;
}
export interface Allowances {
  allowances: Allowance[];
}
/**
 * An approval that also covers later requests.
 */
export interface Allowance {
  /**
   * The id of the card that was approved.
   */
  id: CardId;
  machine: string;
  thread: ThreadId | null;
  bedo: string | null;
  /**
   * Whose calls of an app it covers, in words.
   */
  caller: string | null;
  kind: CardKind;
  /**
   * Null if it covers only exact repeats of `summary`.
   */
  pattern: string | null;
  summary: string;
  /**
   * The machine from which it was given.
   */
  by: string | null;
  until: Stamp;
  /**
   * This machine has ended it, and `machine` has yet to hear of that.
   */
  ending: boolean;
}
/**
 * Calls an aperture. The app's machine makes the call, and adds any secret.
 */
export interface CallApp {
  app: Name;
  /**
   * With null, it is this machine, or else the one that shares an app of that name with the caller.
   */
  machine?: string | null;
  /**
   * The thread in which it is used.
   */
  thread?: string | null;
  aperture: string;
  args?: {
    [k: string]: unknown;
  };
  /**
   * The app's view asks. A write then needs a card, also from the machine's own person.
   */
  from_view?: boolean;
}
export interface AppAnswer {
  /**
   * The HTTP status. A tool gives 200, or 500 if it reports an error.
   */
  status: number;
  /**
   * JSON, or else text. Stored secrets are masked in it.
   */
  body: {
    [k: string]: unknown;
  };
  /**
   * For a view that has called a tool: that tool's result as MCP has it.
   */
  result?: {
    [k: string]: unknown;
  };
}
/**
 * Asks for a task that changes an app, and leaves its files as they are. The task's answer is the app.
 */
export interface ChangeApp {
  /**
   * With null, it is this machine.
   */
  machine?: string | null;
  app: Name;
  change: AppChange;
}
/**
 * Asks for a task that adds an app or replaces its files. The task's answer is the app.
 */
export interface PutApp {
  /**
   * With null, it is this machine.
   */
  machine?: string | null;
  /**
   * With null, it is the name in `app.toml`.
   */
  name?: Name | null;
  content: AppContent;
}
/**
 * The files of an app, by their paths. The caller reads them, so the node opens no path for it.
 */
export interface AppFiles {
  [k: string]: AppFile;
}
export interface AppFile {
  bytes: Base64;
  executable?: boolean;
}
export interface McpServer {
  command: string[];
  /**
   * Each as `VARIABLE=SECRET`.
   */
  secrets: string[];
  /**
   * The tools that only read, besides those of which the server says so. `*` stands for all.
   */
  reads: string[];
}
/**
 * Reads the map that an app keeps in a thread. It needs no other machine.
 */
export interface ReadAppState {
  thread: string;
  app: Name;
}
export interface AppState {
  thread: ThreadId;
  app: Name;
  state: {
    [k: string]: unknown;
  };
}
/**
 * Sets keys of that map. Edits of different keys all survive, and of two edits of one key each machine keeps the
 * same.
 */
export interface EditAppState {
  thread: string;
  app: Name;
  /**
   * A null deletes its key.
   */
  values: {
    [k: string]: unknown;
  };
}
/**
 * Gets an app's view from its machine, for the page to show in a frame.
 */
export interface ReadAppView {
  app: Name;
  /**
   * With null, it is this machine, or else the one that shares an app of that name with the caller.
   */
  machine?: string | null;
  /**
   * The thread in which it is used.
   */
  thread?: string | null;
  /**
   * The aperture whose view it is, for an MCP server that has several.
   */
  view?: string | null;
}
export interface AppView {
  machine: string;
  /**
   * The thread whose state it gets: the one that was named, or else the only one in which it is shared.
   */
  thread: ThreadId | null;
  /**
   * Its machine is out of reach, and this is the view as it was last opened.
   */
  is_copy: boolean;
  title: string;
  /**
   * Null for an app that has no view.
   */
  html: string | null;
  /**
   * The aperture whose result the view expects when it starts.
   */
  opens_with: string | null;
  /**
   * The apertures that have a view of their own.
   */
  views: string[];
  apertures: Aperture[];
}
export interface Aperture {
  name: string;
  description: string;
  /**
   * Any other call is a write, and needs a card.
   */
  reads: boolean;
  visibility: Audience[];
  /**
   * The JSON Schema of its arguments.
   */
  schema: {
    [k: string]: unknown;
  };
  /**
   * What it sends, in lines. This and `secrets` are only for those who hold `configure` on its machine.
   */
  request: string | null;
  secrets: Name[];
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
/**
 * Lists the apps of one machine that the caller may use, and those that are shared in its threads.
 */
export interface ListApps {
  /**
   * With null, it is this machine.
   */
  machine?: string | null;
}
export interface Apps {
  apps: App[];
  shared: SharedApp[];
}
export interface App {
  name: Name;
  title: string;
  description: string;
  machine: string;
  has_view: boolean;
  apertures: Aperture[];
  forked: boolean;
  published: Published | null;
  /**
   * This and all below are only for those who hold `configure` on its machine.
   */
  folder: string | null;
  source: string | null;
  /**
   * The command line of its MCP server.
   */
  server: string | null;
  /**
   * What keeps it from working as its files say, each with the cure.
   */
  warnings: string[];
}
/**
 * A skill or an app that a machine lists for the fleet, in its signed profile.
 */
export interface Published {
  name: Name;
  description: string;
  version: Digest;
}
export interface SharedApp {
  name: Name;
  title: string;
  machine: string;
  online: boolean;
  thread: ThreadId;
}
/**
 * Adds bytes to a file that is to be attached. It answers with the `draft` for the next piece.
 */
export interface UploadPiece {
  /**
   * Null for a file's first piece.
   */
  draft?: Nonce | null;
  bytes: Base64;
}
/**
 * Reads up to 2 MiB of an attachment.
 */
export interface ReadAttachment {
  id: string;
  offset: number;
}
export interface FinishUpload {
  draft: Nonce;
  /**
   * With null, the file is named after its type.
   */
  name?: string | null;
}
export interface Uploaded {
  /**
   * Pass it in `attachments` of `say` or `handoff`, within a day.
   */
  upload: Digest;
  attachment: Attachment;
}
export interface Attachment {
  /**
   * The SHA-256 of its bytes.
   */
  id: Checksum;
  name: InnerPath;
  size: number;
  /**
   * Its media type, as its sender's machine judged it from its bytes.
   */
  type: string;
}
export interface GetAudit {
  /**
   * The newest N requests
   */
  last: number;
}
export interface Audit {
  entries: AuditEntry[];
}
export interface AuditEntry {
  at: Stamp;
  task: TaskId;
  kind: TaskKind;
  asker: string;
  person: string;
  /**
   * The Bedo that asked; null if a person did.
   */
  bedo: Name | null;
  on_behalf_of: string[];
  needs: Right | null;
  summary: string;
  /**
   * `operator`, `role`, `thread`, `grant` or `approval`; null if nothing allowed the task.
   */
  allowed_by: string | null;
  grants: RecordId[];
  approver: string | null;
  /**
   * The permissions that the task's agent asked for while it ran.
   */
  permissions: Permission[];
  state: State;
  exit_code: number | null;
  error: string | null;
}
export interface Permission {
  summary: string;
  allowed: boolean;
  why: string;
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
   * The names of the machine's kits.
   */
  kits: Name[];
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
   * The kits that it gets besides those of its loadout.
   */
  kits: Name[];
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
  /**
   * Whether its harness reports costs, as `budget.cost` needs; null for an unknown harness.
   */
  reports_cost: boolean | null;
  /**
   * The loadout that takes over while this one is at its usage limit.
   */
  fallback: Name | null;
  continue_after_limit: boolean;
}
export interface AnswerCard {
  /**
   * The card's id or its task's.
   */
  id: string;
  allow: boolean;
  repeat_for?: Period | null;
  /**
   * Also allows the later commands in the card's thread that fit this pattern. On the card of an
   * edit, `edits` allows all edits within the agent's folder.
   */
  always?: string | null;
  /**
   * Why the card is denied. The agent is told.
   */
  reason?: string | null;
  /**
   * One for each question of a question card: a choice, its number, or free text.
   */
  answers?: string[];
}
export interface SetConfig {
  key: string;
  /**
   * With null, the setting goes back to its default.
   */
  value?: string | null;
}
export interface Setting {
  key: string;
  value: unknown;
  needs_restart: boolean;
  /**
   * When the key is `roster`, the warnings about the roster file.
   */
  warnings: string[];
}
/**
 * Asks the crew's machine. The task's answer is the crew.
 */
export interface ChangeCrew {
  crew: string;
  change: CrewChange;
}
export interface Crew {
  name: Name;
  machine: string;
  project: Name;
  /**
   * Its group.
   */
  thread: ThreadId;
  /**
   * Such as `gitea`.
   */
  forge: Name;
  url: string;
  forge_repo: string;
  /**
   * The kind of the service that has the tickets, if that is not the forge.
   */
  tracker: Name | null;
  label: string;
  implementer: string;
  reviewer: string | null;
  check: string | null;
  base: string | null;
  delivery: Delivery;
  every: Period;
  /**
   * Whether a ticket starts when it gets the label.
   */
  watch: boolean;
  /**
   * By `crew pause`, or because its group is archived.
   */
  paused: boolean;
  /**
   * The roster file declares it.
   */
  declared: boolean;
  /**
   * When it last read the list of tickets, if it has since its node started.
   */
  looked: Stamp | null;
  /**
   * What fails now, in words. The crew tries each again by itself.
   */
  troubles: string[];
  /**
   * Of those that have ended, only the latest hundred.
   */
  tickets: Ticket[];
}
export interface Ticket {
  id: string;
  title: string;
  url: string | null;
  state: TicketState;
  thread: ThreadId | null;
  branch: string | null;
  /**
   * Its address.
   */
  pull_request: string | null;
  /**
   * The card that it waits for.
   */
  card: CardId | null;
  /**
   * Why it is stuck or stopped, or what it waits for.
   */
  note: string | null;
  changed: Stamp;
}
export interface Crews {
  crews: Crew[];
  /**
   * The crews whose machines could not be asked, each as `NAME@MACHINE`.
   */
  out_of_reach: string[];
}
export interface Device {
  id: DeviceId;
  name: string;
  person: string;
  /**
   * The machine with which it is paired.
   */
  machine: string;
  paired: Stamp;
  /**
   * When it last called the node, to within five minutes.
   */
  last_seen: Stamp;
}
export interface Devices {
  devices: Device[];
  /**
   * The setting `web.url`.
   */
  url: string | null;
  /**
   * The person's other machines that have `web.url`. Each keeps its own devices.
   */
  elsewhere: string[];
}
export interface GetDigest {
  /**
   * How far back to look for ended work and routine runs
   */
  since: Period;
}
export interface MorningDigest {
  since: Stamp;
  /**
   * All that wait, however old.
   */
  cards: Card[];
  /**
   * The work that has ended, and the turns that have failed, oldest first.
   */
  tasks: Task[];
  /**
   * The turns in which a step failed or was denied, however the turn ended, oldest first.
   */
  turns: Turn[];
  /**
   * All that have unread messages.
   */
  threads: Thread[];
  /**
   * Those that have run.
   */
  routines: Routine[];
  /**
   * The machines whose latest news may be missing.
   */
  out_of_reach: string[];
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
   * The sandbox that its program got. Null until that starts, and for work that runs none.
   */
  sandbox: SandboxLevel | null;
  no_network: boolean;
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
   * This machine has cancelled it, and has yet to hear that it has stopped.
   */
  cancelling: boolean;
  /**
   * The task that this machine last made to retry it.
   */
  retried_as: TaskId | null;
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
  usage: Usage;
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
/**
 * What one turn used. A field is null where the agent does not report it.
 */
export interface Usage {
  tokens: number | null;
  /**
   * In the currency that the agent reports.
   */
  cost: number | null;
  /**
   * How full the model's context was at the end of the turn, from 0 to 1.
   */
  context: number | null;
}
/**
 * A turn with its steps folded away.
 */
export interface Turn {
  task: TaskId;
  /**
   * How many commands, edits, reads, fetches and tool calls the turn had.
   */
  actions: number;
  /**
   * How many of those failed or were denied.
   */
  failed: number;
  usage: Usage;
  /**
   * What the turn changed, if it worked in a git checkout.
   */
  changed: Statistics | null;
  /**
   * The last few steps that failed or were denied, as far as this machine has them.
   */
  failures: Step[];
  bedo: string;
  started: Stamp;
  /**
   * False until this machine has heard of the turn's end.
   */
  ended: boolean;
}
/**
 * The size of a change to a checkout.
 */
export interface Statistics {
  files: number;
  added: number;
  removed: number;
}
/**
 * One thing that an agent did or said in a turn.
 */
export interface Step {
  /**
   * Its place in the turn, from 1.
   */
  number: number;
  at: Stamp;
  kind: StepKind;
  title: string;
  state: StepState;
  command: string | null;
  exit_code: number | null;
  /**
   * The end of what the step printed. For words, a thought or a plan, it is their text.
   */
  output: string | null;
  path: string | null;
  diff: string | null;
  /**
   * The card on which a person was asked to allow the step.
   */
  card: CardId | null;
  /**
   * The task that ran the command, if the agent asked a node to run it.
   */
  task: TaskId | null;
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
  /**
   * For a direct thread: the person who talks to the Bedo.
   */
  person: string | null;
  /**
   * Everybody who can read it: its people, and those whose machines keep its Bedos. Every member can read a desk.
   */
  readers: string[];
  /**
   * Its last message; null if it has none.
   */
  last: Preview | null;
}
export interface Preview {
  at: Stamp;
  /**
   * Null for a notice.
   */
  author: string | null;
  /**
   * The start of its text, on one line.
   */
  text: string;
}
export interface Routine {
  bedo: string;
  label: string;
  clock: string;
  next: Stamp | null;
  /**
   * Its latest run; null before the first, and for a machine of release 0.1.0.
   */
  last: LastRun | null;
  paused: boolean;
  /**
   * Its agent's commands or edits wait for a person to answer a card.
   */
  attended: boolean;
}
export interface LastRun {
  at: Stamp;
  state: State;
}
export interface Exec {
  place?: Where;
  terms?: Terms;
  all?: boolean;
  argv?: string[];
  cwd?: string | null;
  env?: [string, string][];
  stdin?: Base64 | null;
  /**
   * The caller will read the output as it comes.
   */
  live?: boolean;
  /**
   * Run in this workspace, on its machine.
   */
  workspace?: WhichWorkspace | null;
  /**
   * Run it on a terminal, which `task.connect` reaches. `argv` may then be empty, for a login shell.
   */
  terminal?: TerminalTerms | null;
  /**
   * The program outlives the node that runs it.
   */
  keep?: boolean;
  /**
   * Its input will come through `task.connect`. Where the input must be known in advance, the call or its task
   * fails with `INPUT_NEEDED`.
   */
  streams_stdin?: boolean;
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
   * End it after this long, or never with `none` [default: 1h, and none for a shell]
   */
  max_runtime?: Period | null;
  /**
   * When a Bedo asks: give it no report on how the work ends
   */
  no_notify?: boolean;
  /**
   * Demand at least this sandbox: none, guarded or confined
   */
  sandbox?: SandboxLevel | null;
  /**
   * Demand a confined sandbox that has no network
   */
  no_network?: boolean;
}
export interface WhichWorkspace {
  thread: string;
  /**
   * Whose workspace, if the thread has several
   */
  bedo?: string | null;
}
/**
 * The terminal of a command. With no program, the command is the user's login shell.
 */
export interface TerminalTerms {
  size?: TerminalSize;
  /**
   * The name by which its person attaches to it.
   */
  name?: Name | null;
  /**
   * It shows the tmux pane of this worker, in place of a shell.
   */
  worker?: Name | null;
}
export interface TerminalSize {
  rows: number;
  columns: number;
}
export interface Board {
  machines: Machine[];
}
export interface Machine {
  name: Name;
  id: MachineId;
  person: string;
  /**
   * How a message mentions that person, such as `@front-desk`.
   */
  mention: string;
  role: Role;
  online: boolean;
  last_seen: Stamp | null;
  tags: Tag[];
  platform: string;
  /**
   * Whether the machine runs Windows, with the node in WSL. Its `platform` is then `linux`.
   */
  wsl: boolean;
  arch: string;
  tools: Tag[];
  harnesses: Tag[];
  /**
   * The levels at which it can run work. `none` is always among them.
   */
  sandboxes: SandboxLevel[];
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
  /**
   * A card holds its turn, or work that it has asked for.
   */
  waiting: boolean;
  /**
   * The tasks of the turns that it is taking; null where its machine does not say.
   */
  turns: TaskId[] | null;
  routines: Routine[];
  machine: Name;
  online: boolean;
  icon: string | null;
  /**
   * Such as `teal`; null where it follows from the handle.
   */
  colour: string | null;
  /**
   * The loadout that the Bedo runs on; null if its machine has no harness for it.
   */
  loadout: string | null;
  origin: BedoOrigin | null;
  /**
   * The sandbox that it was recruited with. Null if its machine's settings decide.
   */
  sandbox: SandboxLevel | null;
  no_network: boolean;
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
export interface NewGrant {
  /**
   * The machine that will hold it
   */
  to: string;
  /**
   * talk, exec, code, configure, logs, maintain or forward
   */
  allow: Right[];
  /**
   * The machines on which it holds
   */
  on: string[];
  /**
   * It holds on every machine
   */
  on_all: boolean;
  /**
   * Only commands like this: `*` and `?` match within an argument, a last `...` any more
   */
  commands: string[];
  /**
   * With the right `forward`: only these ports
   */
  ports?: number[];
  /**
   * Only this Bedo
   */
  bedo?: Name | null;
  /**
   * Only in this project
   */
  project?: Name | null;
  /**
   * Only this many times; needs exactly one machine in --on
   */
  uses?: number | null;
  /**
   * How long it holds
   */
  expires: Period;
  /**
   * The holder may pass it on
   */
  delegate: boolean;
  /**
   * Pass on this grant of yours [default: one that fits, where your role is not enough]
   */
  from?: string | null;
  /**
   * Demand at least this sandbox: none, guarded or confined
   */
  sandbox?: SandboxLevel | null;
  /**
   * Demand a confined sandbox that has no network
   */
  no_network?: boolean;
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
  /**
   * The only ports that `forward` reaches under it. With none, it reaches all.
   */
  ports: number[];
  bedo: Name | null;
  project: Name | null;
  uses: number | null;
  /**
   * How many of its `uses` are spent. Only the machine on which it holds knows this.
   */
  used: number | null;
  /**
   * The sandbox that it demands, with the grants that it was made from. Null if there is no demand.
   */
  sandbox: SandboxLevel | null;
  no_network: boolean;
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
  /**
   * How far a revocation on this machine would reach; null if it cannot revoke the grant.
   */
  revocable: Revocable | null;
  /**
   * In the answer to `grant.new`: how the grant could be safer.
   */
  advice?: string | null;
  note?: string;
}
export interface RevokeGrant {
  id: string;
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
  /**
   * The loadout that the Bedo runs on in this thread from now on.
   */
  loadout?: Name | null;
  /**
   * Whether it works in a worktree of the project. With null, the Bedo's own setting decides.
   */
  worktree?: Worktree | null;
  /**
   * The uploads to attach, from `attachment.upload`.
   */
  attachments?: Digest[];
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
/**
 * Calls an operation on another machine, as that machine's operator. It is allowed only if this machine's role lets
 * it run any command there with no sandbox, since it could then do the same with `bedo exec`.
 */
export interface CallOn {
  machine: string;
  op: string;
  args: unknown;
  idem?: string | null;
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
  /**
   * Whether it gets a worktree of its project for each thread.
   */
  worktree?: boolean | null;
  /**
   * The sandbox that its turns get at least.
   */
  sandbox?: Isolation | null;
  /**
   * An emoji or a letter. An empty one takes the icon away.
   */
  icon?: string | null;
  colour?: Colour | null;
  /**
   * The kits that it gets besides those of its loadout.
   */
  kits?: Name[] | null;
  /**
   * With true the Bedo must not exist yet, and with false it must. A request can wait for long, and the id can be
   * taken or retired meanwhile.
   */
  is_new?: boolean | null;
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
  /**
   * An app of the same machine that takes the place of that command.
   */
  probe_app?: AppProbe | null;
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
/**
 * An aperture as a routine's probe. A path in its answer is written with dots, as in `data.issues`.
 */
export interface AppProbe {
  /**
   * `APP.APERTURE`.
   */
  aperture: string;
  args?: {
    [k: string]: string;
  };
  /**
   * The path of the list. By default the answer is the list, or has it under `items`.
   */
  list?: string | null;
  /**
   * The path of an item's id. By default it is `id`.
   */
  id?: string | null;
  /**
   * The argument that picks a page. Without it, the answer's `Link` header leads to the next one.
   */
  page?: string | null;
  /**
   * The path of the value that `page` gets for the next page. Without it, pages count from 1.
   */
  next?: string | null;
}
export interface CrewTerms {
  name: Name;
  project: Name;
  forge: CrewService;
  /**
   * Where the tickets are, if not on the forge.
   */
  tracker?: CrewService | null;
  /**
   * A handle. The crew lives on this Bedo's machine.
   */
  implementer: string;
  reviewer?: string | null;
  /**
   * For those of the two that have to be recruited.
   */
  loadout?: Name | null;
  label: string;
  check?: string | null;
  check_tags: Tag[];
  /**
   * With `None`, the forge's default branch.
   */
  base?: string | null;
  every_ms: number;
  /**
   * Whether a ticket starts when it gets the label.
   */
  watch: boolean;
  parallel: number;
  /**
   * How often failures, and how often findings, go back to the implementer before a person is asked.
   */
  rounds: number;
  delivery: Delivery;
  /**
   * Whether it writes a progress comment on each ticket.
   */
  comments: boolean;
  sandbox: SandboxLevel;
}
/**
 * A forge or a tracker.
 */
export interface CrewService {
  /**
   * Such as `github`.
   */
  kind: Name;
  url: string;
  /**
   * `OWNER/NAME`, or a tracker's project.
   */
  repo: string;
  secret: Name;
  /**
   * The text of its forge file, if it is of no kind that is built in.
   */
  definition?: string | null;
}
/**
 * What a crew's machine asks of its reviewer's.
 */
export interface Enlistment {
  crew: Name;
  reviewer: Name;
  loadout?: Name | null;
  sandbox: SandboxLevel;
}
/**
 * A push that waits for a person.
 */
export interface Publication {
  crew: Name;
  thread: ThreadId;
  commit: Oid;
  /**
   * What the crew wants to do, in a few words.
   */
  action: string;
  /**
   * All that the card shows above the diff.
   */
  text: string;
  diff: string;
}
export interface Market {
  apps: Listing[];
  skills: Listing[];
}
/**
 * A skill or an app that a machine lists for the fleet, in its signed profile.
 */
export interface Listing {
  name: Name;
  description: string;
  version: Digest;
  /**
   * The publisher.
   */
  machine: string;
  online: boolean;
  state: ListingState;
  /**
   * The name under which this machine has installed it.
   */
  installed_as: Name | null;
}
/**
 * A note that says the same about the same files is not added again.
 */
export interface AddNote {
  /**
   * A task can leave this out, for the repository that it works in
   */
  project?: Name | null;
  text: string;
  /**
   * A file or folder that it is about, from the top of the repository
   */
  about?: InnerPath[];
}
export interface Note {
  id: NoteId;
  /**
   * The name of its repository.
   */
  repository: string;
  text: string;
  /**
   * The person or the Bedo that last wrote it.
   */
  author: string;
  /**
   * The files and folders that it is about, from the top of the repository.
   */
  about: InnerPath[];
  /**
   * Those of them that this machine's clone lacks. It is empty if no project here is such a clone.
   */
  gone: InnerPath[];
  written: Stamp;
  /**
   * When it goes, unless it is edited or an agent is told it before then.
   */
  expires: Stamp;
}
export interface EditNote {
  /**
   * Its id, or the start of that.
   */
  id: string;
  /**
   * Null keeps what it has, here and in `about`.
   */
  text?: string | null;
  about?: InnerPath[] | null;
}
export interface ListNotes {
  /**
   * Only this project's [default: in a task its own, and otherwise all]
   */
  project?: Name | null;
}
export interface Notes {
  /**
   * The newest first.
   */
  notes: Note[];
  memories: Memory[];
}
export interface Memory {
  repository: string;
  /**
   * A project of this machine that is a clone of it.
   */
  project: Name | null;
  /**
   * The people whose machines hold it.
   */
  participants: string[];
}
/**
 * Adds a target for this machine's person, or changes the one that has this address.
 */
export interface AddTarget {
  /**
   * The address to post to, or - to read it from stdin
   */
  url: string;
  /**
   * ntfy, slack or json [default: by the host's name, else json]
   */
  format?: TargetFormat | null;
  /**
   * card, failed, finished or mention [default: all]
   */
  on?: Occasion[];
  /**
   * Also send the command or the message, which the target's owner can then read
   */
  with_text?: boolean;
  /**
   * The machine that keeps the address and sends; choose one that is always on [default: this one]
   */
  machine?: string | null;
}
export interface Targets {
  targets: Target[];
}
export interface Target {
  id: TargetId;
  /**
   * The machine that keeps its address, and sends to it.
   */
  machine: string;
  person: string;
  /**
   * The machine on which it was added. It gets the cards that this machine can answer.
   */
  added_on: string;
  on: Occasion[];
  with_text: boolean;
  /**
   * The page that its notifications link to; null if no machine of the person has `web.url`.
   */
  page: string | null;
  /**
   * `machine` cannot be asked now, so the fields below are not known.
   */
  out_of_reach: boolean;
  format: TargetFormat | null;
  last_delivery: Stamp | null;
  /**
   * Why the latest attempt failed; null if it succeeded.
   */
  error: string | null;
  error_at: Stamp | null;
  /**
   * How many notifications it has yet to take.
   */
  waiting: number;
}
/**
 * Makes a link and a code with which one device can pair.
 */
export interface OfferPairing {
  /**
   * What `bedo devices` calls it [default: the kind of phone]
   */
  name?: string | null;
  /**
   * Let the code work for less than five minutes
   */
  expires?: Period | null;
}
export interface Pairing {
  url: string;
  /**
   * It can be typed in place of opening `url`.
   */
  code: string;
  expires: Stamp;
  /**
   * `url` as a QR code, row by row, with `#` for a dark square and a space for a light one.
   */
  qr: string[];
  /**
   * The address to which the HTTPS proxy must pass the requests.
   */
  listen: string;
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
  /**
   * For the last words of a turn: what the turn did.
   */
  turn?: FoldedTurn;
  attachments?: Attachment[];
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
 * A turn with its steps folded away.
 */
export interface FoldedTurn {
  task: TaskId;
  /**
   * How many commands, edits, reads, fetches and tool calls the turn had.
   */
  actions: number;
  /**
   * How many of those failed or were denied.
   */
  failed: number;
  usage: Usage;
  /**
   * What the turn changed, if it worked in a git checkout.
   */
  changed: Statistics | null;
  /**
   * The last few steps that failed or were denied, as far as this machine has them.
   */
  failures: Step[];
}
/**
 * What all clones of a repository share, whatever their folders are called.
 */
export interface Repository {
  /**
   * For people.
   */
  name: string;
  /**
   * Of its first commit and of its origin's address. A clone may lack one.
   */
  keys: Digest[];
}
export interface Reservations {
  reservations: Reservation[];
}
export interface Reservation {
  repo: string;
  scope: Scope;
  /**
   * A Bedo's handle, or a person.
   */
  holder: string;
  machine: string;
  work: string | null;
  since: Stamp;
  expires: Stamp;
  stale: boolean;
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
  /**
   * The uploads to attach to the last text, from `attachment.upload`.
   */
  attachments?: Digest[];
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
  /**
   * For the last words of a turn: what the turn did.
   */
  turn?: FoldedTurn;
  attachments?: Attachment[];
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
  /**
   * Only matches older than this message; each page ends with the id to use
   */
  before?: string | null;
}
/**
 * One page of a search.
 */
export interface Matches {
  /**
   * In the order in which they arrived on this machine.
   */
  messages: Message[];
  /**
   * Whether earlier messages match too.
   */
  more: boolean;
}
export interface Secrets {
  secrets: Secret[];
}
export interface Secret {
  name: Name;
  /**
   * The settings and the apps that name it.
   */
  used_by: string[];
}
/**
 * Stores a value on this machine, and answers the cards that ask for it.
 */
export interface SetSecret {
  name: Name;
  value: string;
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
  /**
   * For `/phone`: what `text` shows, for a client that can draw the QR code itself.
   */
  pairing?: Pairing | null;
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
   * How many cards wait for an answer that this machine can give.
   */
  cards: number;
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
 * Reads the end of a stretch of a task's stored output, with stdout and stderr in the order in which they came. For
 * earlier output pass `from` as `before`, and for later output pass `to` as `after`.
 */
export interface ReadExcerpt {
  id: TaskId;
  /**
   * @minItems 2
   * @maxItems 2
   */
  after?: [number, number];
  /**
   * With null, it goes to the end.
   *
   * @minItems 2
   * @maxItems 2
   */
  before?: [number, number] | null;
}
export interface Excerpt {
  pieces: Output[];
  /**
   * @minItems 2
   * @maxItems 2
   */
  from: [number, number];
  /**
   * @minItems 2
   * @maxItems 2
   */
  to: [number, number];
  /**
   * The stretch has more before `from`, and that can still be read.
   */
  has_earlier: boolean;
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
 * Reads the steps of a turn from its machine. If that is out of reach, the answer holds the short
 * form that this machine keeps.
 */
export interface ReadSteps {
  /**
   * The id of the turn's task, or the start of it.
   */
  id: string;
  /**
   * Streams each new state of a step, and answers when the turn has ended.
   */
  follow?: boolean;
}
export interface Steps {
  id: TaskId;
  thread: ThreadId | null;
  bedo: string | null;
  steps: Step[];
  usage: Usage;
  /**
   * Why steps are shortened or missing.
   */
  note: string | null;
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
/**
 * Sends keys, a new size, or both, to the terminal of a `terminal.watch` that is under way.
 */
export interface TypeKeys {
  /**
   * From the screens of that call.
   */
  viewer: Nonce;
  /**
   * What a terminal would send for the keys.
   */
  text?: string;
  size?: TerminalSize | null;
}
/**
 * Attaches to a terminal, and streams its screen whenever that changes. It answers with the program's exit status.
 */
export interface WatchScreen {
  task: TaskId;
  /**
   * The task's executor. It is needed only for a terminal that another machine has asked for.
   */
  machine?: MachineId | null;
  /**
   * The terminal gets this size.
   */
  size: TerminalSize;
}
export interface TerminalScreen {
  viewer: Nonce;
  /**
   * From the top, each without the blank cells at its end.
   */
  rows: Cells[][];
  /**
   * Its row and its column, from 0; null while it is hidden.
   *
   * @minItems 2
   * @maxItems 2
   */
  cursor: [number, number] | null;
  /**
   * The arrow keys are to be sent as `ESC O`, and not as `ESC [`.
   */
  application_cursor: boolean;
  /**
   * Pasted text is to be marked as such.
   */
  bracketed_paste: boolean;
}
/**
 * Cells in a row that look alike. Any character beyond ASCII stands alone, since fonts differ in its width.
 */
export interface Cells {
  text: string;
  /**
   * In columns.
   */
  width: number;
  colour?: Ink | null;
  background?: Ink | null;
  bold?: boolean;
  dim?: boolean;
  italic?: boolean;
  underline?: boolean;
  inverse?: boolean;
}
export interface ListTerminals {
  /**
   * Also those that have ended lately
   */
  all?: boolean;
}
export interface Terminals {
  terminals: Terminal[];
  /**
   * The machines that could not be asked, and may have more.
   */
  out_of_reach: string[];
}
export interface Terminal {
  /**
   * The id of its task.
   */
  id: TaskId;
  state: State;
  /**
   * False for a kept job with no terminal, whose log is shown.
   */
  has_terminal: boolean;
  name: Name | null;
  machine: string;
  machine_id: MachineId;
  /**
   * The machine that asked for it.
   */
  origin: string;
  summary: string;
  started: Stamp;
  /**
   * It outlives the node of its machine.
   */
  kept: boolean;
}
export interface EditThread {
  thread: string;
  edit: Edit;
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
 * Marks these messages as read, and no others.
 */
export interface MarkSeen {
  thread: ThreadId;
  messages: MessageId[];
}
export interface Turns {
  turns: Turn[];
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
  /**
   * For the last words of a turn: what the turn did.
   */
  turn?: FoldedTurn;
  attachments?: Attachment[];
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
  unread: boolean;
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
export interface GetUsage {
  /**
   * Count the turns that started within this time
   */
  since: Period;
}
export interface UsageReport {
  since: Stamp;
  /**
   * This machine's Bedos, and the other machines' agents in this machine's threads.
   */
  bedos: BedoUsage[];
}
export interface BedoUsage {
  handle: string;
  turns: number;
  /**
   * Null if none of the turns reported any.
   */
  tokens: number | null;
  cost: number | null;
  /**
   * How full the model's context was after the latest turn that reported it, from 0 to 1.
   */
  context: number | null;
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
  /**
   * Also each step of the agents' turns, as it starts and ends
   */
  steps?: boolean;
  /**
   * Also each change to the state of an app that is shared in a thread
   */
  apps?: boolean;
  /**
   * Also say when a crew of this machine or a project's memory changes
   */
  crews?: boolean;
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
export interface Applied {
  id: WorkflowId;
  checkout: string;
  files: string[];
}
export interface Workflow {
  id: WorkflowId;
  template: string;
  /**
   * `running`, `waiting`, `completed`, `failed`, `cancelled` or `lost`.
   */
  state: State;
  started: Stamp;
  params: {
    [k: string]: string;
  };
  steps: WorkflowStep[];
  answer: string | null;
  error: string | null;
  /**
   * The git branch with all the changes that make up the workflow's result.
   */
  branch: string | null;
  /**
   * The machine that carries it, if that is another one.
   */
  machine: string | null;
  /**
   * Why it waits, or why its steps are not shown.
   */
  note: string | null;
}
export interface WorkflowStep {
  /**
   * Names the step within its workflow. Each key gets exactly one task.
   */
  key: string;
  task: TaskId;
  state: State;
  machine: string | null;
  bedo: string | null;
  thread: ThreadId | null;
  card: CardId | null;
  branch: string | null;
  /**
   * Why the step is waiting, or why it did not complete.
   */
  note: string | null;
}
export interface ListWorkflows {
  /**
   * The newest N, besides all that have not ended
   */
  last: number;
}
export interface Workflows {
  workflows: Workflow[];
}
export interface WorkspaceApplied {
  id: TaskId;
  checkout: string;
  files: string[];
  /**
   * The machine whose files were changed.
   */
  machine: string;
  /**
   * Why the workspace may hold later changes.
   */
  note: string | null;
}
export interface Closed {
  id: TaskId;
  /**
   * Where its changes are now, in words.
   */
  note: string;
}
export interface SharedPort {
  url: string;
  /**
   * The port on this machine's loopback.
   */
  port: number;
}
export interface ListWorkspaces {
  /**
   * Only those of this thread
   */
  thread?: string | null;
  /**
   * Also the closed ones whose changes came back to this machine
   */
  all?: boolean;
}
export interface Workspaces {
  workspaces: Workspace[];
  /**
   * The machines that could not be asked, and may have more.
   */
  out_of_reach: string[];
}
export interface Workspace {
  id: TaskId;
  machine: string;
  thread: ThreadId;
  bedo: string;
  /**
   * Set for a worktree of a project.
   */
  project: Name | null;
  /**
   * In the project's clone, or else in the checkout on this machine that was sent.
   */
  branch: string | null;
  /**
   * Set for a sent checkout: the machine that its changes go back to.
   */
  sent_from: string | null;
  /**
   * Its folder on `machine`. This and the next two are null while that is out of reach.
   */
  path: string | null;
  /**
   * The value of `BEDO_PORT` there.
   */
  port: number | null;
  /**
   * The people of the thread may connect to that port.
   */
  shared: boolean;
  used: Stamp | null;
  /**
   * Its files are gone. Without `all`, it is listed only until its last changes have come back.
   */
  closed: boolean;
  /**
   * The task that has brought its latest changes to this machine.
   */
  task: TaskId | null;
}
