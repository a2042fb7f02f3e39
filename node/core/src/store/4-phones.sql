-- Format 4: paired devices and notifications. Each `value` is CBOR with a CRC-32.

-- devices: the phones that are paired with this machine. `cookie` is a hash.
CREATE TABLE devices (id BLOB PRIMARY KEY, cookie BLOB NOT NULL UNIQUE, value BLOB NOT NULL) STRICT;

-- notifications: the targets to which this machine sends. Their addresses are secrets, and so are not in the store.
CREATE TABLE targets (id BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT;

-- notifications: the events of each target. A row outlasts its delivery, so that a repeat is recognised.
CREATE TABLE notifications (
    target BLOB NOT NULL,
    id BLOB NOT NULL,
    sender BLOB NOT NULL,
    arrived INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    -- When it is next tried. This and `value` are null once it has been delivered or given up.
    due INTEGER,
    value BLOB,
    UNIQUE (target, id)
) STRICT;
CREATE INDEX due_notifications ON notifications (target, due) WHERE due IS NOT NULL;
CREATE INDEX notifications_by_arrival ON notifications (arrived);
