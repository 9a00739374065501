-- Nodes ----------------------------------------------------------------------------------------------------------
-- Advisory locks say who may write: (1, node) and (2, channel) on a journal's connection, and (4, 0) for the node that
-- runs the jobs. A node that must be alone holds (3, 0), which the others share.

CREATE TABLE nodes (
    number smallint PRIMARY KEY CHECK (number BETWEEN 1 AND 63),
    name text NOT NULL,             -- its host and its data folder
    token text NOT NULL,            -- new at each start, and part of its sessions' application_name
    version text NOT NULL,
    state text NOT NULL CHECK (state IN ('serving', 'draining', 'stopped')),
    started_at bigint NOT NULL,
    leased_at bigint NOT NULL,      -- it writes to carriers and customers for three seconds after this
    seen_at bigint NOT NULL,        -- the process was running, even if its journal was waiting
    leads boolean NOT NULL DEFAULT false,
    redis_up boolean                -- null without Redis
) WITH (fillfactor = 20);

-- A second beyond the lease, since carriers count a rate by the second.
CREATE VIEW live_nodes AS SELECT * FROM nodes WHERE leased_at > now_millis() - 4000;

CREATE TABLE channel_owners (
    channel_id integer PRIMARY KEY,
    node smallint NOT NULL,
    token text NOT NULL,
    free_at bigint                  -- set when it is given up
);

-- Kept only where there may be several nodes. A row counts while its node is live.
CREATE TABLE customer_connections (
    number integer PRIMARY KEY,     -- its last six bits are the node
    node smallint NOT NULL,
    application_id integer NOT NULL,
    peer text NOT NULL,
    version smallint NOT NULL,
    since bigint NOT NULL
);
CREATE INDEX customer_connections_by_application ON customer_connections (application_id);

CREATE VIEW live_connections AS SELECT * FROM customer_connections WHERE node IN (SELECT number FROM live_nodes);
