-- A wrapped server that has been used, once for each set of client capabilities that it was shown.
CREATE TABLE pinned_servers (
    server TEXT NOT NULL,
    capabilities TEXT NOT NULL,
    PRIMARY KEY (server, capabilities)
);
-- Definitions are canonical JSON. `accepted` is empty for a tool that nobody has accepted yet.
CREATE TABLE pins (
    server TEXT NOT NULL,
    name TEXT NOT NULL,
    accepted TEXT NOT NULL,
    proposed TEXT NOT NULL,
    findings TEXT NOT NULL,
    noticed DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (server, name)
);
