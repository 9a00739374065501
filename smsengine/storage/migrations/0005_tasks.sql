-- Tasks ----------------------------------------------------------------------------------------------------------
-- A task's messages have the source 'client', and its id as their parent_id. Locks are taken in this order: the
-- configuration, the task, its tenant's account, its shares. The journal takes only the last two.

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
    consent_file_id integer REFERENCES files,
    request_key text,               -- a repeated request makes one task

    file_id integer REFERENCES files,  -- the list, which is discarded once it has been read
    file_name text NOT NULL,        -- empty if it was typed
    imports smallint NOT NULL DEFAULT 0,  -- how often reading has begun; only the last may write
    rows_read integer NOT NULL DEFAULT 0,
    invalid integer NOT NULL DEFAULT 0,
    repeated integer NOT NULL DEFAULT 0,
    blocked integer NOT NULL DEFAULT 0,
    hidden integer NOT NULL DEFAULT 0,  -- in the workbook
    total integer NOT NULL DEFAULT 0,  -- the rows that are left, and will be sent
    units bigint NOT NULL DEFAULT 0,
    longest smallint NOT NULL DEFAULT 0,  -- the units of the longest text
    findings jsonb,                 -- what else the check found, with samples for the preview

    is_unmatched boolean NOT NULL DEFAULT false,  -- its text needs a review, as one that matches no template may
    is_approved boolean NOT NULL DEFAULT false,   -- by a reviewer, and with it each of its messages
    accepted_at bigint,
    started_at bigint,
    expires_at bigint,              -- while it waits to be confirmed or reviewed
    paused_by_operator boolean NOT NULL DEFAULT false,
    resumed_at bigint,              -- until the messages that the pause put aside are back in their queues
    ended_at bigint,
    UNIQUE (tenant_id, request_key)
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
    is_open boolean NOT NULL DEFAULT false,  -- from the task's acceptance to its end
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
    pile text NOT NULL,             -- a carrier, or why they are left out: invalid, repeated, blocked, hidden
    place integer NOT NULL,
    rows bytea NOT NULL,            -- MessagePack
    PRIMARY KEY (task_id, pile, place)
);
ALTER TABLE task_chunks ALTER rows SET STORAGE EXTERNAL;

-- Tasks whose queued messages must not go: paused ones, and stopped ones until none of their messages is open.
CREATE TABLE task_holds (task_id bigint PRIMARY KEY REFERENCES tasks ON DELETE CASCADE);
SELECT watch_configuration('task_holds', 'tasks');
CREATE INDEX outbox_set_aside ON outbox (application_id) WHERE step IN ('review', 'scheduled');

-- A task's lines in the ledger: all that it froze, what has passed to its messages, and what it gave back itself.
CREATE TABLE task_moves (
    id bigint NOT NULL UNIQUE DEFAULT new_id(),  -- its place among the messages; a line moves on as it grows
    task_id bigint NOT NULL REFERENCES tasks ON DELETE CASCADE,
    move text NOT NULL CHECK (move IN ('freeze', 'transfer', 'release')),
    amount bigint NOT NULL,
    PRIMARY KEY (task_id, move)
);

-- Money that is frozen for messages which do not exist yet.
CREATE VIEW reservations AS
    SELECT t.tenant_id, s.reserved AS amount FROM task_shares s JOIN tasks t ON t.id = s.task_id WHERE s.reserved > 0;

CREATE FUNCTION add_task_move(task bigint, kind text, more bigint) RETURNS void BEGIN ATOMIC
    INSERT INTO task_moves AS m (task_id, move, amount) SELECT task, kind, more WHERE more <> 0
    ON CONFLICT (task_id, move) DO UPDATE SET id = excluded.id, amount = m.amount + excluded.amount;
END;

-- A run of a share's rows that have become messages. Those that were refused froze less than they were quoted.
-- Part of the journal's commit. A cursor moves only from where it was seen, so no row is released twice.
CREATE FUNCTION advance_tasks(steps task_step[], changes task_progress[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    step task_step;
BEGIN
    FOREACH step IN ARRAY coalesce(steps, '{}') LOOP
        UPDATE task_shares SET
            released = released + step.count, reserved = reserved - step.quoted, next_at = step.next_at,
            rests_until = step.rests_until
        WHERE (task_id, carrier) = (step.task_id, step.carrier) AND is_open AND released = step.start
          AND (SELECT status FROM tasks WHERE id = step.task_id) = 'sending';
        IF NOT FOUND THEN PERFORM stale('a task'); END IF;
        UPDATE accounts SET frozen = frozen - step.quoted WHERE tenant_id = step.tenant_id AND step.quoted > 0;
        PERFORM add_task_move(step.task_id, 'transfer', step.frozen),
                add_task_move(step.task_id, 'release', step.quoted - step.frozen);
    END LOOP;

    -- A number that was ported after the import may count under a carrier for which the task had no rows.
    INSERT INTO task_shares AS s
        (task_id, carrier, waiting, awaiting, delivered, failed, unreported, canceled, spent, total, units)
    SELECT c.*, 0, 0 FROM unnest(changes) c WHERE EXISTS (SELECT FROM tasks WHERE id = c.task_id)
    ON CONFLICT (task_id, carrier) DO UPDATE SET
        waiting = s.waiting + excluded.waiting, awaiting = s.awaiting + excluded.awaiting,
        delivered = s.delivered + excluded.delivered, failed = s.failed + excluded.failed,
        unreported = s.unreported + excluded.unreported, canceled = s.canceled + excluded.canceled,
        spent = s.spent + excluded.spent;
END $$;

-- Tasks with the sums of their shares.
CREATE VIEW task_figures AS
    SELECT t.*, t.units * t.price AS amount, s.* FROM tasks t, LATERAL (
        SELECT coalesce(sum(released), 0) AS released, coalesce(sum(reserved), 0)::bigint AS reserved,
               coalesce(sum(waiting), 0) AS waiting, coalesce(sum(awaiting), 0) AS awaiting,
               coalesce(sum(delivered), 0) AS delivered, coalesce(sum(failed), 0) AS failed,
               coalesce(sum(unreported), 0) AS unreported, coalesce(sum(canceled), 0) AS canceled,
               coalesce(sum(spent), 0)::bigint AS spent, max(rests_until) AS rests_until
        FROM task_shares WHERE task_id = t.id
    ) s;

CREATE FUNCTION is_withdrawn(task bigint) RETURNS boolean STABLE RETURN (
    SELECT s.status <> 'approved' OR coalesce(m.status <> 'approved' OR m.content <> t.content, false)
    FROM tasks t JOIN signatures s ON s.id = t.signature_id LEFT JOIN templates m ON m.id = t.template_id
    WHERE t.id = task
);
