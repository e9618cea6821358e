-- Each PostgreSQL writer's last commit, by which it finds out what a lost reply said.
CREATE TABLE last_commits (
    writer TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL
);
