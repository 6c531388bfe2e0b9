-- The one row names the installation whose managers may use the journal.
CREATE TABLE installation (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    id  TEXT NOT NULL
);

-- The scopes whose objects are not known to be in the cluster. since is when the sweep first missed the
-- object, or 0 if it has not looked yet. inherited is 1 for a scope that came by a restore or an adoption.
CREATE TABLE absences (
    scope     TEXT PRIMARY KEY,
    since     BIGINT NOT NULL,
    inherited BIGINT NOT NULL
);
