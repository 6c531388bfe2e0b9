-- The messages of notify that are yet to be delivered. A row outlives its scope, since a run may be deleted as soon as
-- it has ended. due is when to try next, and number orders the messages of one commit.
CREATE TABLE notifications (
    id        TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    url       TEXT NOT NULL,
    due       BIGINT NOT NULL,
    number    BIGINT NOT NULL,
    data      BYTEA NOT NULL
);
CREATE INDEX notifications_by_receiver ON notifications (namespace, url, due, number);
