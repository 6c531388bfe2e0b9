-- The ledger: what each scope has used of each AgentModel on each day. Its rows outlive their scope.
-- A day is counted from 1970-01-01, in UTC.
CREATE TABLE ledger (
    scope       TEXT NOT NULL,
    day         BIGINT NOT NULL,
    model       TEXT NOT NULL,
    namespace   TEXT NOT NULL,
    calls       BIGINT NOT NULL,
    input       BIGINT NOT NULL,
    output      BIGINT NOT NULL,
    cache_read  BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    cost        DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scope, day, model)
);
CREATE INDEX ledger_by_day ON ledger (namespace, day);

-- What the ledger knows of a scope. approved_by is a JSON list. A row without a kind stands for several old scopes.
CREATE TABLE ledger_scopes (
    scope       TEXT PRIMARY KEY,
    namespace   TEXT NOT NULL,
    kind        TEXT NOT NULL,
    name        TEXT NOT NULL,
    template    TEXT NOT NULL DEFAULT '',
    started_by  TEXT NOT NULL DEFAULT '',
    approved_by TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX ledger_scopes_by_namespace ON ledger_scopes (namespace, kind);

-- The ledger's sums over all scopes, so that checking an AgentModel's budget reads 31 rows at most.
CREATE TABLE model_days (
    namespace TEXT NOT NULL,
    model     TEXT NOT NULL,
    day       BIGINT NOT NULL,
    tokens    BIGINT NOT NULL,
    cost      DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (namespace, model, day)
);

-- A sent call that is not lost holds its reservation. It outlives its scope until it has been counted.
ALTER TABLE sent_calls ADD COLUMN namespace TEXT NOT NULL DEFAULT '';
ALTER TABLE sent_calls ADD COLUMN model TEXT NOT NULL DEFAULT '';
ALTER TABLE sent_calls ADD COLUMN day BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sent_calls ADD COLUMN reserved_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sent_calls ADD COLUMN reserved_cost DOUBLE PRECISION NOT NULL DEFAULT 0;
CREATE INDEX sent_calls_by_model ON sent_calls (namespace, model) WHERE lost = 0;
