-- Format 2, second part: agents that a person started, and workflows.

-- threads

ALTER TABLE messages ADD COLUMN is_letter INTEGER NOT NULL DEFAULT 0;
CREATE INDEX letters ON messages (cursor) WHERE is_letter;

-- inbox

CREATE TABLE registered (bedo TEXT PRIMARY KEY, agent BLOB NOT NULL) STRICT;
-- Each item came with a task, and that task's admission is what let it in.
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    task BLOB NOT NULL UNIQUE,
    bedo TEXT NOT NULL,
    is_work INTEGER NOT NULL,
    is_unread INTEGER NOT NULL,
    -- The agent has yet to be woken for it.
    is_news INTEGER NOT NULL,
    item BLOB NOT NULL
) STRICT;
CREATE INDEX inbox_by_bedo ON inbox (bedo, is_unread);
CREATE INDEX inbox_work ON inbox (number) WHERE is_work;
CREATE INDEX inbox_news ON inbox (bedo) WHERE is_news;

-- reservations: this machine's own. The others' are in their profiles.

CREATE TABLE reservations (reservation BLOB NOT NULL) STRICT;

-- workflows

CREATE TABLE workflows (
    number INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    open INTEGER NOT NULL,
    workflow BLOB NOT NULL
) STRICT;
CREATE INDEX open_workflows ON workflows (number) WHERE open;
