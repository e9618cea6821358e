CREATE TABLE actions (
    id TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    deployment TEXT NOT NULL,
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    user_name TEXT,
    customer TEXT,
    tool TEXT NOT NULL,
    effect TEXT NOT NULL,
    rule TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION,
    finished DOUBLE PRECISION,
    approver TEXT,
    amount TEXT,
    currency TEXT,
    payee TEXT,
    order_key TEXT,
    details TEXT NOT NULL
);
CREATE INDEX actions_by_session ON actions (session, number);
CREATE INDEX actions_by_fingerprint ON actions (fingerprint, number);
CREATE INDEX actions_unfinished ON actions (deployment, state) WHERE finished IS NULL;
CREATE INDEX actions_by_payee ON actions (payee) WHERE payee IS NOT NULL;
CREATE INDEX actions_paid_by_agent ON actions (agent, created) WHERE payee IS NOT NULL;
CREATE TABLE action_arguments (
    action TEXT PRIMARY KEY,
    arguments TEXT NOT NULL
);
CREATE TABLE snapshots (
    action TEXT NOT NULL,
    name TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (action, name)
);
CREATE TABLE action_events (
    action TEXT NOT NULL,
    deployment TEXT NOT NULL,
    event TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL
);
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    deployment TEXT NOT NULL,
    agent TEXT NOT NULL,
    user_name TEXT,
    customer TEXT,
    tool TEXT NOT NULL,
    answers TEXT NOT NULL,
    approver TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION,
    calls_left BIGINT
);
CREATE TABLE deployments (
    id TEXT PRIMARY KEY,
    description TEXT NOT NULL,
    policy TEXT NOT NULL
);
CREATE TABLE processes (
    id TEXT PRIMARY KEY,
    deployment TEXT NOT NULL
);
