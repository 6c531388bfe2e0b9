-- A row outlives its scope until the scope's copies in the bucket are deleted.
CREATE TABLE archives (
    scope   TEXT PRIMARY KEY,
    folder  TEXT NOT NULL,
    digest  TEXT NOT NULL,
    version BIGINT NOT NULL,
    bulk    BIGINT NOT NULL,
    away    BIGINT NOT NULL,
    at      BIGINT NOT NULL
);

-- The id of the last record that each follower has dealt with.
CREATE TABLE cursors (
    name TEXT PRIMARY KEY,
    id   BIGINT NOT NULL
);
