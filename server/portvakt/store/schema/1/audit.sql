-- The newest signed checkpoint: one row.
CREATE TABLE audit_head (checkpoint TEXT NOT NULL);

-- The first public key, then each signed handover to the next.
CREATE TABLE audit_keys (number BIGINT PRIMARY KEY, entry TEXT NOT NULL);

-- A leaf is these columns, up to `seal`, joined. `hashes` holds the leaf's hash and that of
-- each subtree that it completes. Only an INTEGER key saves SQLite a second tree to write.
CREATE TABLE audit_records (
    number INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    call TEXT NOT NULL,
    event TEXT NOT NULL,
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    rule TEXT NOT NULL,
    outcome TEXT NOT NULL,
    seal TEXT NOT NULL,
    hashes BYTEA NOT NULL
);
CREATE INDEX audit_records_by_call ON audit_records (call);

-- What can be erased. `customers`, `session` and `person` repeat the beginning of `body`.
CREATE TABLE audit_bodies (
    number INTEGER PRIMARY KEY,
    customers TEXT NOT NULL,
    session TEXT,
    person TEXT,
    salt BYTEA NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX audit_bodies_by_session ON audit_bodies (session, number);

-- How many records of a log each destination has confirmed.
CREATE TABLE audit_shipments (destination TEXT PRIMARY KEY, shipped BIGINT NOT NULL);
