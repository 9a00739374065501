-- Tasks ----------------------------------------------------------------------------------------------------------
-- A task's messages have the source 'client', and its id as their parent_id. Whoever changes the status or the money
-- of an accepted task holds its tenant's account, as the journal does when it turns rows into messages.

CREATE TABLE tasks (
    id bigint PRIMARY KEY DEFAULT new_id(),
    tenant_id integer NOT NULL REFERENCES tenants,
    application_id integer NOT NULL REFERENCES applications,
    signature_id integer NOT NULL REFERENCES signatures,
    template_id integer REFERENCES templates,  -- null for a text of the task's own
    name text NOT NULL,
    status text NOT NULL CHECK (status IN (
        'importing', 'draft', 'pending_audit', 'scheduled', 'queued', 'sending', 'paused',
        'completed', 'rejected', 'canceled', 'failed', 'expired'
    )),
    reason jsonb,                   -- a sentence: why it ended, or why it could not be accepted
    content text NOT NULL,          -- with its ${variables}, as it stood when the task was made
    variables jsonb NOT NULL,       -- the values that all rows share
    message_class message_class NOT NULL,
    price bigint NOT NULL,          -- of one unit, as quoted
    send_at bigint,                 -- null for at once
    spread_minutes integer NOT NULL,  -- 0 for as fast as the channels go
    confirmed boolean NOT NULL,     -- in advance: it is accepted as soon as its rows have been checked
    created_by text NOT NULL,
    origin text,                    -- the creator's network address
    consent_note text NOT NULL,     -- the sender's evidence that the recipients agreed
    consent_file_id bigint,

    file_id bigint,                 -- the list, until it has been read
    file_name text NOT NULL,        -- empty if it was typed
    imports smallint NOT NULL DEFAULT 0,  -- how often reading has begun; only the last may write
    rows_read integer NOT NULL DEFAULT 0,
    invalid integer NOT NULL DEFAULT 0,
    repeated integer NOT NULL DEFAULT 0,
    blocked integer NOT NULL DEFAULT 0,
    total integer NOT NULL DEFAULT 0,  -- the rows that are left, and will be sent
    units bigint NOT NULL DEFAULT 0,
    longest smallint NOT NULL DEFAULT 0,  -- the units of the longest text
    findings jsonb,                 -- samples for the preview, and what the risk rules need

    holds jsonb,                    -- sentences: why a person must review it
    reviewed_by text,
    reviewed_at bigint,
    accepted_at bigint,
    expires_at bigint,              -- while it waits to be confirmed or reviewed
    was_paused boolean NOT NULL DEFAULT false,
    ended_at bigint
);
CREATE INDEX tasks_by_tenant ON tasks (tenant_id, id);
CREATE INDEX tasks_open ON tasks (status) WHERE ended_at IS NULL;

-- A task's rows for one carrier, which go at that carrier's pace. The journal keeps the figures, in the commits that
-- change the messages.
CREATE TABLE task_shares (
    task_id bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    carrier text NOT NULL,
    total integer NOT NULL,
    units bigint NOT NULL,
    released integer NOT NULL DEFAULT 0 CHECK (released <= total),  -- the cursor: so many rows have become messages
    reserved bigint NOT NULL DEFAULT 0 CHECK (reserved >= 0),       -- frozen for the others
    next_at float8 NOT NULL DEFAULT 0,       -- when the next row of a spread task is due
    rests_until bigint NOT NULL DEFAULT 0,   -- the end of the quiet hours that it last ran into
    waiting integer NOT NULL DEFAULT 0,      -- messages that are not with a carrier
    awaiting integer NOT NULL DEFAULT 0,     -- with a carrier, and without a final status
    delivered integer NOT NULL DEFAULT 0,
    failed integer NOT NULL DEFAULT 0,
    unreported integer NOT NULL DEFAULT 0,   -- taken by a vendor that sends no receipts
    canceled integer NOT NULL DEFAULT 0,
    spent bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (task_id, carrier)
) WITH (fillfactor = 30);

-- Staged rows, a thousand at a time.
CREATE TABLE task_chunks (
    task_id bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    pile text NOT NULL,             -- a carrier, or why they are left out: invalid, repeated, blocked
    place integer NOT NULL,
    rows bytea NOT NULL,            -- MessagePack
    PRIMARY KEY (task_id, pile, place)
);
ALTER TABLE task_chunks ALTER rows SET STORAGE EXTERNAL;

-- Tasks whose queued messages must not go: paused ones, and stopped ones until none of their messages is open.
CREATE TABLE task_holds (task_id bigint PRIMARY KEY REFERENCES tasks ON DELETE CASCADE);
SELECT watch_configuration('task_holds', 'tasks');
CREATE INDEX outbox_set_aside ON outbox (application_id) WHERE step IN ('review', 'scheduled');

-- A task's two lines in the ledger: all that it froze, and what it gave back of that without a message to show for it.
CREATE TABLE task_moves (
    id bigint NOT NULL UNIQUE DEFAULT new_id(),  -- its place among the messages; a release moves on as it grows
    task_id bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    move text NOT NULL CHECK (move IN ('freeze', 'release')),
    amount bigint NOT NULL,
    PRIMARY KEY (task_id, move)
);

-- Money that is frozen for messages which do not exist yet.
CREATE VIEW reservations AS
    SELECT t.tenant_id, s.reserved AS amount FROM task_shares s JOIN tasks t ON t.id = s.task_id WHERE s.reserved > 0;
