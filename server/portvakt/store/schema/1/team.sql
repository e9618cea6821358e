CREATE TABLE api_credentials (
    name TEXT PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    scopes TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL
);
