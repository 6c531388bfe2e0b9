-- SERIAL_KEY stands for each database's self-numbering primary key. Times are Unix microseconds.
-- Every table but limits and refusals has a scope column, by which a scope is deleted whole.

CREATE TABLE scopes (
    scope     TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    version   BIGINT NOT NULL
);

CREATE TABLE records (
    id    SERIAL_KEY,
    scope TEXT NOT NULL,
    task  TEXT NOT NULL,
    run   TEXT NOT NULL,
    kind  TEXT NOT NULL,
    seq   BIGINT NOT NULL,
    turn  BIGINT NOT NULL,
    at    BIGINT NOT NULL,
    data  BYTEA NOT NULL
);
CREATE INDEX records_by_scope ON records (scope, id);
CREATE INDEX records_by_kind ON records (run, kind, id);
CREATE INDEX records_of_state ON records (scope, id) WHERE kind = 'state';
CREATE UNIQUE INDEX records_of_runners ON records (run, seq) WHERE seq > 0;

CREATE TABLE leases (
    id         TEXT PRIMARY KEY,
    scope      TEXT NOT NULL,
    task       TEXT NOT NULL,
    run        TEXT NOT NULL,
    pod        TEXT NOT NULL,
    writes     BIGINT NOT NULL,
    assignment BYTEA NOT NULL
);
CREATE INDEX leases_by_scope ON leases (scope);
CREATE INDEX leases_by_pod ON leases (pod);

CREATE TABLE runners (
    pod   TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    beats BIGINT NOT NULL
);
CREATE INDEX runners_by_scope ON runners (scope);

CREATE TABLE requests (
    id    SERIAL_KEY,
    scope TEXT NOT NULL,
    run   TEXT NOT NULL,
    name  TEXT NOT NULL,
    data  BYTEA NOT NULL,
    reply BYTEA,
    UNIQUE (run, name)
);
CREATE INDEX requests_by_scope ON requests (scope);
CREATE INDEX requests_open ON requests (scope, id) WHERE reply IS NULL;

CREATE TABLE outbox (
    id    SERIAL_KEY,
    scope TEXT NOT NULL,
    data  BYTEA NOT NULL
);
CREATE INDEX outbox_by_scope ON outbox (scope, id);

CREATE TABLE usage (
    run         TEXT PRIMARY KEY,
    scope       TEXT NOT NULL,
    task        TEXT NOT NULL,
    calls       BIGINT NOT NULL,
    input       BIGINT NOT NULL,
    output      BIGINT NOT NULL,
    cache_read  BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    cost        DOUBLE PRECISION NOT NULL,
    queued      BIGINT NOT NULL
);
CREATE INDEX usage_by_scope ON usage (scope);

CREATE TABLE jobs (
    run       TEXT NOT NULL,
    id        TEXT NOT NULL,
    scope     TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    uid       TEXT NOT NULL,
    ended     BIGINT NOT NULL,
    unseen    BIGINT NOT NULL,
    data      BYTEA NOT NULL,
    PRIMARY KEY (run, id)
);
CREATE INDEX jobs_by_scope ON jobs (scope);
CREATE INDEX jobs_by_name ON jobs (namespace, name);
CREATE INDEX jobs_by_uid ON jobs (uid);
CREATE INDEX jobs_unseen ON jobs (namespace, name) WHERE unseen = 1;

CREATE TABLE refusals (
    model   TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    problem BYTEA NOT NULL
);

CREATE TABLE calls (
    run   TEXT NOT NULL,
    name  TEXT NOT NULL,
    scope TEXT NOT NULL,
    claim TEXT NOT NULL,
    reply BYTEA,
    PRIMARY KEY (run, name)
);
CREATE INDEX calls_by_scope ON calls (scope);

-- Only managers that share a journal use flights and limits.
CREATE TABLE flights (
    run   TEXT NOT NULL,
    name  TEXT NOT NULL,
    scope TEXT NOT NULL,
    claim TEXT NOT NULL,
    beats BIGINT NOT NULL,
    PRIMARY KEY (run, name)
);

CREATE TABLE limits (
    name  TEXT PRIMARY KEY,
    at    BIGINT NOT NULL,
    state BYTEA NOT NULL
);
