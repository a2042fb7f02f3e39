-- Format 2, first part: what keepers hold, and what was left with them.

-- threads: `machine` has confirmed every message of `thread` up to the cursor `through`.
CREATE TABLE reach (
    thread BLOB NOT NULL,
    machine BLOB NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (thread, machine)
) STRICT, WITHOUT ROWID;
