-- The store of files. Its rows outlive their scope until the packs' bytes are deleted.

-- used is what the scope's packs count towards the namespace's quota. written is when a pack was last added, or 0
-- once pruning has looked at them all.
CREATE TABLE stores (
    scope     TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    used      BIGINT NOT NULL,
    written   BIGINT NOT NULL
);
CREATE INDEX stores_by_namespace ON stores (namespace);

-- A durable pack. name is that of its file, its pieces or its object. Pruning leaves a pack that is kept.
CREATE TABLE packs (
    id        SERIAL_KEY,
    scope     TEXT NOT NULL,
    digest    TEXT NOT NULL,
    name      TEXT NOT NULL,
    in_bucket BIGINT NOT NULL,
    size      BIGINT NOT NULL,
    counted   BIGINT NOT NULL,
    kept      BIGINT NOT NULL,
    damaged   BIGINT NOT NULL,
    contents  BYTEA NOT NULL,
    UNIQUE (scope, digest)
);
CREATE INDEX packs_by_scope ON packs (scope, id, damaged);
CREATE INDEX packs_to_move ON packs (id) WHERE in_bucket = 0 AND damaged = 0;

-- Bytes that may exist and that no pack names: of an upload that has not ended, or of a pack that is gone.
-- They are deleted once they are due.
CREATE TABLE loose_packs (
    name      TEXT PRIMARY KEY,
    in_bucket BIGINT NOT NULL,
    due       BIGINT NOT NULL
);

-- The bytes of the packs, on PostgreSQL. SQLite keeps them in files.
CREATE TABLE pack_pieces (
    name  TEXT NOT NULL,
    start BIGINT NOT NULL,
    data  BYTEA NOT NULL,
    PRIMARY KEY (name, start)
);

-- The checkpoints of format 2 that have been copied from the volume into the store.
CREATE TABLE imports (
    scope  TEXT NOT NULL,
    old_id TEXT NOT NULL,
    new_id TEXT NOT NULL,
    PRIMARY KEY (scope, old_id)
);
