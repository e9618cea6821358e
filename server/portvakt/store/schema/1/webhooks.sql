-- The target is a digest of the address, so that a policy's events go only to its own receiver.
CREATE TABLE webhook_queue (
    id TEXT PRIMARY KEY,
    target TEXT NOT NULL,
    body TEXT NOT NULL,
    queued DOUBLE PRECISION NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    attempts BIGINT NOT NULL
);
CREATE INDEX webhook_queue_by_due ON webhook_queue (target, due);
CREATE INDEX webhook_queue_by_age ON webhook_queue (queued);
