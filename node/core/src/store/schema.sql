-- Format 1. Ids are raw bytes, times are milliseconds since 1970, and `record` columns hold signed
-- records exactly as they travel. Other BLOB columns hold CBOR. Both end in a CRC-32.
-- Each job touches only its own tables.

-- engine

CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT, WITHOUT ROWID;

-- A message's event has no body: the message is in `messages` under the same cursor.
CREATE TABLE events (
    cursor INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    thread BLOB,
    subject BLOB,
    body BLOB
) STRICT;
CREATE INDEX events_by_subject ON events (subject, cursor) WHERE subject IS NOT NULL;

-- ops

CREATE TABLE idem (key TEXT PRIMARY KEY, call BLOB NOT NULL, output BLOB NOT NULL, at INTEGER NOT NULL) STRICT;

-- fleet

CREATE TABLE ledger (
    number INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    heard INTEGER NOT NULL,
    record BLOB NOT NULL
) STRICT;
CREATE TABLE profiles (machine BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
CREATE TABLE sightings (machine BLOB PRIMARY KEY, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE invites (id BLOB PRIMARY KEY, fingerprint BLOB NOT NULL UNIQUE, invite BLOB NOT NULL) STRICT;

-- mail

-- A newer record in the same slot replaces an older one that was never acknowledged.
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY,
    recipient BLOB NOT NULL,
    slot TEXT NOT NULL,
    id BLOB NOT NULL,
    posted INTEGER NOT NULL,
    expires INTEGER,
    record BLOB NOT NULL,
    UNIQUE (recipient, slot)
) STRICT;
CREATE INDEX outbox_by_id ON outbox (recipient, id);

-- rights

CREATE TABLE grant_uses (id BLOB PRIMARY KEY, used INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE cards (
    id BLOB PRIMARY KEY,
    task BLOB NOT NULL,
    executor BLOB NOT NULL,
    open INTEGER NOT NULL,
    record BLOB NOT NULL
) STRICT;
CREATE INDEX cards_by_task ON cards (task);
CREATE INDEX open_cards ON cards (executor) WHERE open;
-- What `approve ID DURATION` lets an asker repeat. `repeats` says what each card would allow.
CREATE TABLE repeats (card BLOB PRIMARY KEY, request BLOB NOT NULL, approver BLOB, until INTEGER) STRICT;
CREATE INDEX repeats_by_request ON repeats (request);

-- threads

-- `changes` is the truth. The other tables here follow from it, but for `threads.read` and the
-- readers of desks in `audience`.
CREATE TABLE changes (
    thread BLOB NOT NULL,
    number INTEGER NOT NULL,
    id BLOB NOT NULL UNIQUE,
    depth INTEGER NOT NULL,
    parents BLOB NOT NULL,
    roster BLOB NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (thread, number)
) STRICT;
CREATE TABLE rosters (id BLOB PRIMARY KEY, roster BLOB NOT NULL) STRICT;
CREATE TABLE threads (
    id BLOB PRIMARY KEY,
    heads BLOB NOT NULL,
    thread BLOB NOT NULL,
    -- When its latest change arrived here.
    touched INTEGER NOT NULL,
    read INTEGER NOT NULL DEFAULT 0
) STRICT;
-- Changes that were saved from a damaged store, and wait for their parents.
CREATE TABLE strays (id BLOB PRIMARY KEY, record BLOB NOT NULL) STRICT;
-- The heads of the threads that retention deleted.
CREATE TABLE forgotten (head BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
-- `holder` is a person or a machine. `until` is the number of the change that ended its part.
CREATE TABLE audience (
    holder BLOB NOT NULL,
    thread BLOB NOT NULL,
    until INTEGER,
    PRIMARY KEY (holder, thread)
) STRICT, WITHOUT ROWID;
CREATE INDEX audience_by_thread ON audience (thread);
CREATE TABLE messages (
    cursor INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    thread BLOB NOT NULL,
    -- Depth, change and index as one key that sorts in reading order.
    place BLOB NOT NULL,
    -- Not written by this machine's person, so it can be unread.
    news INTEGER NOT NULL,
    message BLOB NOT NULL
) STRICT;
CREATE INDEX messages_in_order ON messages (thread, place);
CREATE INDEX messages_by_arrival ON messages (thread, cursor);
CREATE INDEX news_by_arrival ON messages (thread, cursor) WHERE news;

-- tasks

-- What this machine asked for.
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    open INTEGER NOT NULL,
    task BLOB NOT NULL
) STRICT;
CREATE INDEX open_tasks ON tasks (number) WHERE open;
-- What was asked of this machine. A row is never deleted: it is what stops a second run.
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    open INTEGER NOT NULL,
    run BLOB NOT NULL
) STRICT;
CREATE INDEX open_runs ON runs (number) WHERE open;
CREATE TABLE works (task BLOB PRIMARY KEY, work BLOB NOT NULL) STRICT;

-- Snapshots that were taken for a task that is about to be made.
CREATE TABLE snapshots (id BLOB PRIMARY KEY, at INTEGER NOT NULL, source BLOB NOT NULL) STRICT;

-- bedos

CREATE TABLE bedos (
    id TEXT NOT NULL,
    declared INTEGER NOT NULL,
    bedo BLOB NOT NULL,
    PRIMARY KEY (id, declared)
) STRICT;
CREATE TABLE status_lines (bedo TEXT PRIMARY KEY, line BLOB NOT NULL, at INTEGER NOT NULL) STRICT;
CREATE TABLE spending (bedo TEXT NOT NULL, what TEXT NOT NULL, at INTEGER NOT NULL, amount INTEGER NOT NULL) STRICT;
CREATE INDEX spending_by_time ON spending (bedo, what, at);
CREATE TABLE sessions (
    bedo TEXT NOT NULL,
    thread BLOB NOT NULL,
    session BLOB NOT NULL,
    PRIMARY KEY (bedo, thread)
) STRICT;
-- The tasks of which a Bedo has yet to hear, and the origin of the thread in which it will.
CREATE TABLE reports (
    task BLOB NOT NULL UNIQUE,
    bedo TEXT NOT NULL,
    origin BLOB NOT NULL,
    told_of_card INTEGER NOT NULL
) STRICT;

-- routines
CREATE TABLE routines (
    bedo TEXT NOT NULL,
    label TEXT NOT NULL,
    routine BLOB NOT NULL,
    PRIMARY KEY (bedo, label)
) STRICT;
