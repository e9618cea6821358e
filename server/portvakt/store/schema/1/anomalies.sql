-- An empty tool stands for the agent as a whole. Processes read rows past the last revision seen.
CREATE TABLE baselines (
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    calls BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (agent, tool)
);
CREATE INDEX baselines_by_revision ON baselines (revision);

-- Each process's last batch, by which it tells a commit from a rollback.
CREATE TABLE baseline_writers (
    writer TEXT PRIMARY KEY,
    batch BIGINT NOT NULL,
    written DOUBLE PRECISION NOT NULL
);
CREATE INDEX baseline_writers_by_time ON baseline_writers (written);

CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    raised DOUBLE PRECISION NOT NULL,
    call TEXT NOT NULL,
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    signal TEXT NOT NULL,
    why TEXT NOT NULL,
    evidence TEXT NOT NULL
);
CREATE INDEX alerts_by_time ON alerts (raised);

-- Sessions with recent refusals or a spike, by a digest of agent and session.
CREATE TABLE session_troubles (
    session TEXT PRIMARY KEY,
    written DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX session_troubles_by_time ON session_troubles (written);
