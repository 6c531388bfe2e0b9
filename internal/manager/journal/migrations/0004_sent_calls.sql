-- A model call that has been sent and not recorded. If its manager dies, it is counted by its estimate and marked lost.
CREATE TABLE sent_calls (
    claim    TEXT PRIMARY KEY,
    scope    TEXT NOT NULL,
    task     TEXT NOT NULL,
    run      TEXT NOT NULL,
    name     TEXT NOT NULL,
    lost     BIGINT NOT NULL,
    estimate BYTEA NOT NULL
);
CREATE INDEX sent_calls_by_scope ON sent_calls (scope, run, name);
