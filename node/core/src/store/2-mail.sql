-- Format 2, first part: what keepers hold, and what was left with them.

-- threads: `machine` has confirmed every message of `thread` up to the cursor `through`.
CREATE TABLE reach (
    thread BLOB NOT NULL,
    machine BLOB NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (thread, machine)
) STRICT, WITHOUT ROWID;

-- threads: the changes up to `number` are with `machine`, or in the outbox for it.
CREATE TABLE carried (
    thread BLOB NOT NULL,
    machine BLOB NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (thread, machine)
) STRICT, WITHOUT ROWID;

-- mail: which keepers were offered a record of the outbox. `taken` is null until one answers.
CREATE TABLE deposits (
    recipient BLOB NOT NULL,
    letter BLOB NOT NULL,
    keeper BLOB NOT NULL,
    at INTEGER NOT NULL,
    taken INTEGER,
    PRIMARY KEY (recipient, letter, keeper)
) STRICT, WITHOUT ROWID;

-- mail: what this machine holds as a keeper.
CREATE TABLE kept (
    number INTEGER PRIMARY KEY,
    sender BLOB NOT NULL,
    recipient BLOB NOT NULL,
    slot BLOB NOT NULL,
    letter BLOB NOT NULL,
    bundle BLOB,
    size INTEGER NOT NULL,
    at INTEGER NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (sender, recipient, slot)
) STRICT;
CREATE INDEX kept_by_letter ON kept (recipient, letter);
CREATE INDEX kept_by_size ON kept (sender, recipient, size);

-- tasks: parcels that the task's other machine has yet to fetch from here.
CREATE TABLE consignments (task BLOB PRIMARY KEY, recipient BLOB NOT NULL, at INTEGER NOT NULL) STRICT;

-- tasks: `keeper` took those parcels whole, or `trouble` says why not. `checked` says that this is
-- known as of the present link to it.
CREATE TABLE consigned (
    task BLOB NOT NULL,
    keeper BLOB NOT NULL,
    checked INTEGER NOT NULL,
    trouble TEXT,
    PRIMARY KEY (task, keeper)
) STRICT;

-- tasks: parcels that wait for this machine with a keeper.
CREATE TABLE pickups (
    sender BLOB NOT NULL,
    task BLOB NOT NULL,
    keeper BLOB NOT NULL,
    at INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (sender, task, keeper)
) STRICT;
