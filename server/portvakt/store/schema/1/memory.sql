-- Others' text is stored as UTF-8 bytes, since TEXT in PostgreSQL cannot hold every string.
CREATE TABLE readings (
    session TEXT NOT NULL,
    -- A running total of bytes, which both orders and bounds the rows of a session.
    upto BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    call TEXT NOT NULL,
    trust TEXT NOT NULL,
    suspicious BIGINT NOT NULL,
    whole BIGINT NOT NULL,
    source BYTEA NOT NULL,
    authors TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (session, upto)
) WITHOUT ROWID;
CREATE TABLE read_bounds (
    session TEXT NOT NULL,
    bound TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL
);
CREATE INDEX read_bounds_by_session ON read_bounds (session);
CREATE TABLE vouchers (
    scope TEXT NOT NULL,
    voucher TEXT NOT NULL,
    session TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL
);
CREATE INDEX vouchers_by_scope ON vouchers (scope);
CREATE TABLE stains (
    target BYTEA NOT NULL PRIMARY KEY,
    source BYTEA NOT NULL,
    time DOUBLE PRECISION NOT NULL
);
