-- A tick, a delivery or a request that is to start one run of a template. It belongs to no scope, so it outlives its run.
-- stage is 0 while it waits, 1 once its outcome is known, and 2 once its Event has been created.
CREATE TABLE triggers (
    id        SERIAL_KEY,
    namespace TEXT NOT NULL,
    template  TEXT NOT NULL,
    name      TEXT NOT NULL,
    at        BIGINT NOT NULL,
    stage     BIGINT NOT NULL,
    data      BYTEA NOT NULL
);
CREATE UNIQUE INDEX triggers_by_name ON triggers (namespace, template, name);
CREATE INDEX triggers_by_stage ON triggers (namespace, template, stage, id);
CREATE INDEX triggers_by_age ON triggers (stage, at);
