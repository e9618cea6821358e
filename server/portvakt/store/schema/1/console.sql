-- One-time links, personal links and sign-ins, each by the SHA-256 of its secret.
-- `address` is the console that it is good for, and `person` is `name` with its case folded.
CREATE TABLE console_passes (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    address TEXT NOT NULL,
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    memberships TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);

-- Where the team's console was last started: at most one row.
CREATE TABLE console_address (address TEXT NOT NULL);
