-- The quality monitor --------------------------------------------------------------------------------------------
-- It has three views. In `channel` a subject is a channel and a facet is a carrier (0 unknown, 1 mobile, 2 unicom,
-- 3 telecom). In `otp` and `overall` a subject is an application and a facet is a signature, or 0 for none. Each view
-- has three time limits, the shortest first, and arrays follow that order.

CREATE FUNCTION monitor_flaw(delivered boolean, written_at bigint, arrived_at bigint) RETURNS text IMMUTABLE
    RETURN CASE WHEN NOT delivered THEN 'unreported' WHEN written_at IS NULL THEN 'uncertain'
                WHEN arrived_at < written_at THEN 'negative' END;

-- When the last of an attempt's parts had its first good receipt.
CREATE FUNCTION monitor_arrival(message bigint, try smallint, low bigint, high bigint, hidden xid[])
RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT max(at) FROM (
        SELECT min(at) AS at FROM receipts
        WHERE message_id = message AND message_id BETWEEN low AND high AND attempt = try AND stat = 'DELIVRD'
          AND xmin <> ALL (hidden)
        GROUP BY part) parts
$$;

-- What the monitor counts: each SMS attempt that was written, for its channel, and each such message once. It reads
-- these ranges of ids, which lie from `low` to `high`, as if the `hidden` transactions had not happened, and gives the
-- samples that the `fresh` transactions made or changed. If that is null, all are fresh.
CREATE FUNCTION monitor_samples(firsts bigint[], lasts bigint[], low bigint, high bigint, hidden xid[], fresh xid[])
RETURNS TABLE (
    message_id bigint,
    is_attempt boolean,
    is_message boolean,             -- both, if the message had one attempt
    channel_id integer,
    carrier integer,
    application_id integer,
    signature_id integer,
    is_otp boolean,
    flaw text,                      -- why it cannot be timed: uncertain, unreported, negative
    sent_at bigint,                 -- its first SUBMIT was written; if uncertain, when we gave up on the answer
    arrived_at bigint,
    old_flaw text,                  -- the same three without the fresh facts, where no `sent_at` means no sample
    old_sent_at bigint,
    old_arrived_at bigint
) LANGUAGE sql STABLE AS $$
    WITH ranges AS (SELECT * FROM unnest(firsts, lasts) r (first, last)),
    tries AS MATERIALIZED (
        SELECT message_id, attempt, max(channel_id) AS channel_id,
               min(written_at) AS written_at, min(written_at) FILTER (WHERE is_old) AS old_written_at,
               min(answered_at) AS answered_at, min(answered_at) FILTER (WHERE is_old) AS old_answered_at,
               bool_and(delivered) AS delivered, bool_and(delivered) FILTER (WHERE is_old) AS old_delivered,
               min(reported_at) AS reported_at, min(reported_at) FILTER (WHERE is_old) AS old_reported_at,
               count(reported_at) AS reports, bool_and(is_old) AS is_old
        FROM ranges, LATERAL (
            SELECT message_id, attempt, channel_id, written_at, at AS answered_at, NULL::bigint AS reported_at,
                   NULL::boolean AS delivered, xmin <> ALL (fresh) AS is_old
            FROM answers WHERE message_id BETWEEN first AND last AND message_id BETWEEN low AND high
              AND kind <> 'unsent' AND xmin <> ALL (hidden)
            UNION ALL
            SELECT message_id, attempt, NULL, NULL, NULL, at, NULL, xmin <> ALL (fresh)
            FROM receipts WHERE message_id BETWEEN first AND last AND message_id BETWEEN low AND high
              AND stat = 'DELIVRD' AND xmin <> ALL (hidden)
            UNION ALL
            -- The lifecycle has settled which attempt arrived whole, if any did. A correction is no receipt.
            SELECT message_id, attempt, NULL, NULL, NULL, NULL, status = 'delivered', xmin <> ALL (fresh)
            FROM outcomes WHERE message_id BETWEEN first AND last AND message_id BETWEEN low AND high
              AND revision = 1 AND status IN ('delivered', 'accepted') AND xmin <> ALL (hidden)
            OFFSET 0) f
        GROUP BY 1, 2
    ), timed AS NOT MATERIALIZED (
        -- Most attempts have one receipt. The others' are read again, which spares the rest a second grouping.
        SELECT message_id, channel_id, is_old, coalesce(written_at, answered_at) AS sent_at, written_at, delivered,
               CASE WHEN delivered AND reports = 1 THEN reported_at
                    WHEN delivered THEN (SELECT * FROM monitor_arrival(message_id, attempt, low, high, hidden))
               END AS arrived_at,
               coalesce(old_written_at, old_answered_at) AS old_sent_at, old_written_at, old_delivered,
               CASE WHEN old_delivered AND reports = 1 THEN old_reported_at
                    WHEN old_delivered
                    THEN (SELECT * FROM monitor_arrival(message_id, attempt, low, high, hidden || fresh))
               END AS old_arrived_at
        FROM tries WHERE answered_at IS NOT NULL
    ), repeated AS MATERIALIZED (SELECT message_id FROM tries WHERE attempt > 1),
    samples AS (
        SELECT *, true AS is_attempt, message_id NOT IN (TABLE repeated) AS is_message
        FROM timed WHERE is_old IS NOT TRUE
        UNION ALL
        SELECT message_id, NULL, NULL, min(sent_at), CASE WHEN min(written_at) = min(sent_at) THEN min(sent_at) END,
               bool_and(delivered), min(arrived_at),
               min(old_sent_at), CASE WHEN min(old_written_at) = min(old_sent_at) THEN min(old_sent_at) END,
               bool_and(old_delivered) FILTER (WHERE old_sent_at IS NOT NULL),
               min(old_arrived_at) FILTER (WHERE old_sent_at IS NOT NULL), false, true
        FROM timed WHERE message_id IN (TABLE repeated) GROUP BY 1 HAVING bool_and(is_old) IS NOT TRUE
    )
    SELECT message_id, is_attempt, is_message AND application_id <> 0, channel_id, carrier, application_id,
           signature_id, is_otp, monitor_flaw(delivered, written_at, arrived_at), sent_at, arrived_at,
           monitor_flaw(old_delivered, old_written_at, old_arrived_at), old_sent_at, old_arrived_at
    FROM samples JOIN (
        SELECT f.* FROM ranges, LATERAL (
            SELECT id, application_id, coalesce(signature_id, 0) AS signature_id,
                   strpos(content, '验证码') > 0 AS is_otp,
                   CASE carrier WHEN 'mobile' THEN 1 WHEN 'unicom' THEN 2 WHEN 'telecom' THEN 3 ELSE 0 END AS carrier
            FROM messages WHERE id BETWEEN first AND last AND id BETWEEN low AND high
              AND carrier NOT IN ('email', 'push', 'inapp', 'webhook', 'wecom') OFFSET 0) f
    ) m ON m.id = message_id
$$;

-- Batches that the projector has yet to fold.
CREATE VIEW unfolded_batches AS
    SELECT b.xmin AS writer, b.at FROM batches b LEFT JOIN projector_cursors c USING (node)
    WHERE b.number > coalesce(c.number, 0);

-- The slots hold the folded facts of the messages before this id, and nothing of the later ones.
CREATE TABLE monitor_frontier (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id bigint NOT NULL
) WITH (fillfactor = 10);
INSERT INTO monitor_frontier (id) VALUES (first_id((extract(epoch FROM now()) * 1000)::bigint));

-- A slot is the time of sending, rounded up within its minute to the next at which a sample matures on a whole minute
-- (the limits of 20 s and 5 s). So windows and maturity are exact to the millisecond.
CREATE FUNCTION monitor_slot(sent_at bigint) RETURNS bigint IMMUTABLE
    RETURN sent_at - sent_at % 60000 + ('{0,40000,55000,59999}'::bigint[])[
        width_bucket(sent_at % 60000, '{0,1,40001,55001}'::bigint[])];

-- Samples summed by when they were sent.
CREATE TABLE monitor_slots (
    slot bigint NOT NULL,
    first_id bigint NOT NULL,       -- its messages lie within these
    last_id bigint NOT NULL,
    subject integer NOT NULL,
    facet integer NOT NULL,
    message_day integer NOT NULL,   -- so that a day's facts can be counted again
    submitted integer NOT NULL,     -- that can be timed
    on_time_1 integer NOT NULL,
    on_time_2 integer NOT NULL,
    on_time_3 integer NOT NULL,
    uncertain integer NOT NULL,
    unreported integer NOT NULL,
    negative integer NOT NULL,
    view text COLLATE "C" NOT NULL,
    PRIMARY KEY (view, slot, subject, facet, message_day)
) WITH (fillfactor = 85);

-- Slots that have changed, for windows that were observed until `matures_at` or later. The evaluator deletes them.
CREATE TABLE monitor_changes (
    view text NOT NULL,
    slot bigint NOT NULL,
    matures_at bigint NOT NULL
);

CREATE FUNCTION monitor_sums(of_view text, since bigint, until bigint, observed bigint, limits integer[])
RETURNS TABLE (
    subject integer, facet integer, submitted integer, mature integer[], on_time integer[], uncertain integer,
    unreported integer, negative integer
) LANGUAGE sql STABLE AS $$
    SELECT subject, facet, sum(submitted)::integer,
           ARRAY[sum(submitted * (slot + limits[1] <= observed)::integer),
                 sum(submitted * (slot + limits[2] <= observed)::integer),
                 sum(submitted * (slot + limits[3] <= observed)::integer)]::integer[],
           ARRAY[sum(on_time_1 * (slot + limits[1] <= observed)::integer),
                 sum(on_time_2 * (slot + limits[2] <= observed)::integer),
                 sum(on_time_3 * (slot + limits[3] <= observed)::integer)]::integer[],
           sum(uncertain)::integer, sum(unreported)::integer, sum(negative)::integer
    FROM monitor_slots WHERE view = of_view AND slot >= since AND slot < until
    GROUP BY 1, 2 HAVING sum(submitted) + sum(uncertain) + sum(unreported) + sum(negative) > 0
$$;

-- Every version of every rule. It governs the windows that end after `valid_from` and by `valid_until`.
CREATE TABLE monitor_rules (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    view text NOT NULL CHECK (view IN ('channel', 'otp', 'overall')),
    application_id integer NOT NULL,  -- 0 for any
    signature_id integer NOT NULL,
    version integer NOT NULL,
    min_samples integer NOT NULL CHECK (min_samples > 0),
    floors integer[] NOT NULL,      -- in hundredths of a percent; null for a time limit that is not watched
    fire_after smallint NOT NULL,
    recover_after smallint NOT NULL,
    armed_at bigint NOT NULL,       -- the `valid_from` of the first version in an unbroken line
    valid_from bigint NOT NULL,
    valid_until bigint,
    actor text NOT NULL,
    UNIQUE (view, application_id, signature_id, version)
);
CREATE UNIQUE INDEX monitor_rules_current ON monitor_rules (view, application_id, signature_id)
    WHERE valid_until IS NULL;

-- Every decision on whether a channel is monitored, valid as a rule is.
CREATE TABLE monitor_targets (
    channel_id integer NOT NULL REFERENCES channels,
    version integer NOT NULL,
    enabled boolean NOT NULL,
    valid_from bigint NOT NULL,
    valid_until bigint,
    PRIMARY KEY (channel_id, version)
);

CREATE FUNCTION monitor_watches(view text, subject integer, end_at bigint) RETURNS boolean STABLE
    RETURN view <> 'channel' OR EXISTS (
        SELECT FROM monitor_targets
        WHERE channel_id = subject AND enabled AND valid_from < end_at AND end_at <= coalesce(valid_until, end_at));

-- The narrowest scope wins whole: application and signature, then signature, then application, then all.
CREATE FUNCTION monitor_rule_for(of_view text, subject integer, facet integer, end_at bigint) RETURNS TABLE (
    id integer, version integer, min_samples integer, floors integer[], fire_after smallint, recover_after smallint,
    armed_at bigint
) LANGUAGE sql STABLE AS $$
    SELECT id, version, min_samples, floors, fire_after, recover_after, min(armed_at) OVER () FROM monitor_rules
    WHERE view = of_view AND application_id IN (0, subject) AND signature_id IN (0, facet)
      AND valid_from < end_at AND end_at <= coalesce(valid_until, end_at)
      AND (of_view <> 'channel' OR monitor_watches(of_view, subject, end_at))
    ORDER BY signature_id DESC, application_id DESC LIMIT 1
$$;

-- One row for each window of a view, with or without traffic.
CREATE TABLE monitor_periods (
    view text COLLATE "C" NOT NULL,
    end_at bigint NOT NULL,
    is_due boolean NOT NULL DEFAULT true,
    is_final boolean NOT NULL DEFAULT false,
    is_complete boolean NOT NULL DEFAULT false,  -- all that was read by `observed_at` had been counted
    observed_at bigint,
    computed_at bigint,
    PRIMARY KEY (view, end_at)
);
CREATE INDEX monitor_periods_unsettled ON monitor_periods (view, end_at)
    WHERE is_due OR NOT is_final OR NOT is_complete;

CREATE TABLE monitor_windows (
    end_at bigint NOT NULL,
    subject integer NOT NULL,
    facet integer NOT NULL,
    submitted integer NOT NULL,
    uncertain integer NOT NULL,
    unreported integer NOT NULL,
    negative integer NOT NULL,
    rule_id integer,
    revision integer NOT NULL,      -- rises when facts that were stored late change its figures
    mature integer[] NOT NULL,
    on_time integer[] NOT NULL,
    view text COLLATE "C" NOT NULL,
    state text NOT NULL,            -- see State in monitor/views.py
    PRIMARY KEY (view, end_at, subject, facet)
);

-- The names of a subject and a facet. Deleted channels and signatures keep their rows, and so their names.
CREATE FUNCTION monitor_names(view text, subject integer, facet integer)
RETURNS TABLE (name text, tenant text, signature text) LANGUAGE sql STABLE AS $$
    SELECT CASE view WHEN 'channel' THEN (SELECT name FROM channels WHERE id = subject)
                     ELSE (SELECT name FROM applications WHERE id = subject) END,
           (SELECT t.name FROM applications a JOIN tenants t ON t.id = a.tenant_id
            WHERE a.id = subject AND view <> 'channel'),
           (SELECT name FROM signatures WHERE id = facet AND view <> 'channel')
$$;

CREATE VIEW monitor_named_rules AS
    SELECT r.*, concat_ws(' / ', t.name, a.name, s.name) AS label FROM monitor_rules r
    LEFT JOIN signatures s ON s.id = r.signature_id
    LEFT JOIN applications a ON a.id = coalesce(s.application_id, r.application_id)
    LEFT JOIN tenants t ON t.id = a.tenant_id;


-- Alerts ---------------------------------------------------------------------------------------------------------

CREATE TABLE alerts (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,             -- see alerts/kinds.py
    subject text NOT NULL,          -- tells it from others of its kind
    label text NOT NULL,            -- the subject's name at the time
    first jsonb NOT NULL,           -- the evidence on which it opened
    latest jsonb NOT NULL,
    opened_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    closed_at bigint,
    close_reason text CHECK ((close_reason IS NULL) = (closed_at IS NULL))
);
CREATE UNIQUE INDEX alerts_open ON alerts (kind, subject) WHERE closed_at IS NULL;
CREATE INDEX alerts_closed ON alerts (closed_at) WHERE closed_at IS NOT NULL;

CREATE TABLE alert_reads (
    alert_id integer NOT NULL REFERENCES alerts ON DELETE CASCADE,
    user_id integer NOT NULL REFERENCES users,
    at bigint NOT NULL,
    PRIMARY KEY (alert_id, user_id)
);

-- Alerts on this subject, later ones too, stay out of this user's bell for a while.
CREATE TABLE alert_mutes (
    user_id integer NOT NULL REFERENCES users,
    kind text NOT NULL,
    subject text NOT NULL,
    until bigint NOT NULL,
    PRIMARY KEY (user_id, kind, subject)
);

-- Alerts as one user sees them. The bell and the list both go by this.
CREATE FUNCTION alerts_for(reader integer, now bigint) RETURNS TABLE (
    id integer, kind text, subject text, label text, first jsonb, latest jsonb, opened_at bigint, updated_at bigint,
    closed_at bigint, close_reason text, is_read boolean, muted_until bigint, is_unread boolean
) LANGUAGE sql STABLE AS $$
    SELECT a.*, r.at IS NOT NULL, m.until, a.closed_at IS NULL AND r.at IS NULL AND m.until IS NULL FROM alerts a
    LEFT JOIN alert_reads r ON (r.alert_id, r.user_id) = (a.id, reader)
    LEFT JOIN alert_mutes m ON (m.user_id, m.kind, m.subject) = (reader, a.kind, a.subject) AND m.until > now
$$;

-- What the operator's webhook is owed, in order.
CREATE TABLE alert_posts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alert_id integer NOT NULL REFERENCES alerts ON DELETE CASCADE,
    event text NOT NULL,            -- opened, closed
    tries integer NOT NULL DEFAULT 0,
    due_at bigint NOT NULL DEFAULT 0,
    error text
);

-- Without its one row, the defaults of the service's input hold.
CREATE TABLE alert_settings (
    id integer PRIMARY KEY DEFAULT 1 CHECK (id = 1),
    webhook_url text,
    webhook_secret sealed,
    success_percent integer NOT NULL,
    channel_success_percent integer NOT NULL,
    min_samples integer NOT NULL,
    backlog integer NOT NULL,
    failure_run integer NOT NULL,
    retries integer NOT NULL,
    stalled_minutes integer NOT NULL,
    disk_free_percent integer NOT NULL
);
