-- Format 3: the steps of turns, workspaces, and attachments. Each `value` is CBOR with a CRC-32.

-- agents: the turns of this machine's Bedos, and those that other machines have told it of.
CREATE TABLE turns (
    number INTEGER PRIMARY KEY,
    task BLOB NOT NULL,
    machine BLOB NOT NULL,
    thread BLOB NOT NULL,
    at INTEGER NOT NULL,
    -- The bytes of its steps. The triggers below keep it current.
    size INTEGER NOT NULL DEFAULT 0,
    value BLOB NOT NULL,
    UNIQUE (task, machine)
) STRICT;
CREATE INDEX turns_by_thread ON turns (thread);
CREATE INDEX turns_by_size ON turns (machine, size);
CREATE INDEX turns_by_time ON turns (at);

CREATE TABLE steps (
    turn INTEGER NOT NULL,
    number INTEGER NOT NULL,
    -- On the Bedo's machine: the name by which later states of the step find it.
    key TEXT,
    revision INTEGER NOT NULL,
    state TEXT NOT NULL,
    is_action INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (turn, number)
) STRICT;
CREATE INDEX steps_by_key ON steps (turn, key);
CREATE INDEX steps_by_revision ON steps (turn, revision);
CREATE TRIGGER step_added AFTER INSERT ON steps BEGIN
    UPDATE turns SET size = size + length(new.value) WHERE number = new.turn;
END;
CREATE TRIGGER step_changed AFTER UPDATE ON steps BEGIN
    UPDATE turns SET size = size + length(new.value) - length(old.value) WHERE number = new.turn;
END;
CREATE TRIGGER step_removed AFTER DELETE ON steps BEGIN
    UPDATE turns SET size = size - length(old.value) WHERE number = old.turn;
END;
CREATE TRIGGER turn_removed AFTER DELETE ON turns BEGIN
    DELETE FROM steps WHERE turn = old.number;
END;

-- agents: the turns that a usage limit ended, and that go on at `at`.
CREATE TABLE resumptions (
    bedo TEXT NOT NULL,
    thread BLOB NOT NULL,
    at INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (bedo, thread)
) STRICT;

-- code: the workspaces of this machine's Bedos. A closed one stays until its changes have gone back.
CREATE TABLE workspaces (
    id BLOB PRIMARY KEY,
    thread BLOB NOT NULL,
    bedo TEXT NOT NULL,
    open INTEGER NOT NULL,
    value BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX open_workspaces ON workspaces (thread, bedo) WHERE open;

-- code: the latest changes that have come back from each workspace of a checkout that this machine sent.
CREATE TABLE sent_workspaces (id BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT;

-- threads: the attachments that messages name. It follows from `changes`, but for `wanted`.
CREATE TABLE attachments (
    id BLOB NOT NULL,
    thread BLOB NOT NULL,
    message_id BLOB NOT NULL,
    sender BLOB NOT NULL,
    -- Whether this machine is to fetch it.
    wanted INTEGER NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (id, message_id)
) STRICT;
CREATE INDEX attachments_by_thread ON attachments (thread);
CREATE INDEX wanted_attachments ON attachments (wanted) WHERE wanted;

-- threads: the attachments whose bytes came to this machine for that thread.
CREATE TABLE held_attachments (
    id BLOB NOT NULL,
    thread BLOB NOT NULL,
    sender BLOB NOT NULL,
    size INTEGER NOT NULL,
    UNIQUE (id, thread)
) STRICT;

-- threads: the files that wait for their message, and those that wait for a keeper.
CREATE TABLE uploads (upload BLOB PRIMARY KEY, id BLOB NOT NULL, at INTEGER NOT NULL, value BLOB NOT NULL) STRICT;
CREATE TABLE offered_attachments (transfer BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT;

-- automation: the tasks with which this machine has had others carry a workflow.
CREATE TABLE handed_workflows (task BLOB NOT NULL UNIQUE) STRICT;
