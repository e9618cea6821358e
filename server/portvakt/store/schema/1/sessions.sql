CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    user_name TEXT,
    customer TEXT,
    permissions TEXT,
    destinations TEXT,
    created DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION,
    ended DOUBLE PRECISION,
    ending TEXT,
    tainted_until DOUBLE PRECISION NOT NULL DEFAULT 0,
    open_source TEXT NOT NULL DEFAULT ''
);
CREATE TABLE freezes (
    agent TEXT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL,
    why TEXT NOT NULL
);
CREATE TABLE seen (
    session TEXT NOT NULL,
    key TEXT NOT NULL,
    known BIGINT NOT NULL,
    length BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session, key)
) WITHOUT ROWID;
CREATE TABLE metered_calls (
    meter TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL
);
CREATE INDEX metered_calls_by_meter ON metered_calls (meter, time);
