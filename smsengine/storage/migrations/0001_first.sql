-- The whole schema.
--
-- Money is a bigint of 0.0001 yuan. Times on the sending path are bigint Unix milliseconds (`moment` shows one),
-- and a day is Beijing's, counted from 1970-01-01 (`day_date` shows one). A peer's Msg_Id is unsigned: it is kept
-- in a bigint with the same 64 bits. A message's id begins with its millisecond, so a range of ids is a range of time.

CREATE FUNCTION moment(millis bigint) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(millis / 1000.0);
CREATE FUNCTION now_millis() RETURNS bigint RETURN floor(extract(epoch FROM clock_timestamp()) * 1000);
CREATE FUNCTION day_of(millis bigint) RETURNS integer IMMUTABLE RETURN (millis + 28800000) / 86400000;
CREATE FUNCTION day_start(day integer) RETURNS bigint IMMUTABLE RETURN day * 86400000::bigint - 28800000;
CREATE FUNCTION day_date(day integer) RETURNS date IMMUTABLE RETURN date '1970-01-01' + day;

-- An id is 41 bits of milliseconds since 2026, a 16-bit counter and a 6-bit node. Node 0 is the database itself.
CREATE FUNCTION first_id(millis bigint) RETURNS bigint IMMUTABLE RETURN (millis - 1767225600000) << 22;
CREATE FUNCTION id_millis(id bigint) RETURNS bigint IMMUTABLE RETURN (id >> 22) + 1767225600000;
CREATE SEQUENCE id_counter MINVALUE 0 MAXVALUE 65535 CYCLE;
CREATE FUNCTION new_id() RETURNS bigint RETURN first_id(now_millis()) | (nextval('id_counter') << 6);


-- The platform ---------------------------------------------------------------------------------------------------

-- A known text sealed under the master key, so that a wrong key is refused at the start.
CREATE TABLE master_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    proof bytea NOT NULL
);

-- What leaves no other fact: logins, drops, packets that matched nothing.
CREATE TABLE system_log (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    level text NOT NULL,
    event text NOT NULL,
    application_id integer,
    channel_id integer,
    detail jsonb NOT NULL
);

-- CONFIGURATION


-- Facts ----------------------------------------------------------------------------------------------------------
-- Inserted by the journal and never updated. They carry no foreign keys and few indexes, and copy what may change
-- later. All of a message's facts lie in the partitions of the day on which it came.

CREATE TABLE messages (
    id bigint PRIMARY KEY,
    msg_id bigint,                  -- what a CMPP customer was told; for a long message, its first part's
    amount bigint NOT NULL,         -- frozen on acceptance: units times the price, or 0 if refused
    send_at bigint NOT NULL,        -- when it came, or the time that it was scheduled for
    expires_at bigint NOT NULL,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    signature_id integer,
    template_id integer,
    connection integer,             -- the customer's connection, as the system log names it
    sequence bigint,
    units smallint NOT NULL,
    fmt smallint NOT NULL,
    priority boolean NOT NULL,
    source text NOT NULL,           -- cmpp, api
    class text NOT NULL,            -- otp, notice, marketing
    charge_on text NOT NULL,        -- acceptance, delivery, submission
    address text NOT NULL,
    content text NOT NULL,
    service_id text NOT NULL,
    src_id text NOT NULL,           -- the sender as the customer wrote it
    extension text NOT NULL,        -- what follows the channel's number: application, signature, customer's digits
    carrier text NOT NULL,
    province text,
    receipts smallint NOT NULL,     -- how many of its Msg_Ids are owed a receipt
    part_ids bigint[],              -- the Msg_Id of each part, if the customer sent parts
    client_id text                  -- an HTTP customer's own name for it
) PARTITION BY RANGE (id);
CREATE INDEX messages_by_address ON messages (address COLLATE "C");
CREATE INDEX messages_by_part_id ON messages USING gin (part_ids) WHERE part_ids IS NOT NULL;

-- Committed before anything is written to the carrier.
CREATE TABLE attempts (
    message_id bigint NOT NULL,
    at bigint NOT NULL,
    cost bigint NOT NULL,           -- of one part
    channel_id integer NOT NULL,
    attempt smallint NOT NULL,
    parts smallint NOT NULL,
    cost_on text NOT NULL,          -- acceptance, delivery
    sender text NOT NULL,
    PRIMARY KEY (message_id, attempt)
) PARTITION BY RANGE (message_id);

-- What became of one part's SUBMIT. A part has several if it was throttled, or answered after we gave up.
CREATE TABLE answers (
    message_id bigint NOT NULL,
    written_at bigint,              -- unknown after a crash
    at bigint NOT NULL,
    carrier_id bigint,              -- the carrier's Msg_Id
    sequence bigint,
    result bigint,
    charged bigint,                 -- set on the one answer that moved the message's amount from frozen to spent
    channel_id integer NOT NULL,
    attempt smallint NOT NULL,
    part smallint NOT NULL,
    kind text NOT NULL              -- accepted, refused, throttled, lost, unsent, inferred (from its receipt)
) PARTITION BY RANGE (message_id);
CREATE INDEX answers_by_message ON answers (message_id);
CREATE INDEX answers_by_carrier_id ON answers (carrier_id) WHERE carrier_id IS NOT NULL;

-- Every report that was matched to a part, repeats and latecomers too.
CREATE TABLE receipts (
    message_id bigint NOT NULL,
    at bigint NOT NULL,             -- when it was read from the socket
    carrier_id bigint NOT NULL,
    channel_id integer NOT NULL,    -- where it arrived, which may be a sibling of the attempt's channel
    attempt smallint NOT NULL,
    part smallint NOT NULL,
    stat text NOT NULL,
    done_time text NOT NULL         -- as the carrier wrote it
) PARTITION BY RANGE (message_id);
CREATE INDEX receipts_by_message ON receipts (message_id);

-- The final status. Revision 1 is the engine's verdict, which the key makes the only one; later ones are corrections.
CREATE TABLE outcomes (
    message_id bigint NOT NULL,
    at bigint NOT NULL,
    amount bigint NOT NULL,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    channel_id integer,
    revision smallint NOT NULL,
    attempt smallint NOT NULL,
    status text NOT NULL,           -- delivered, undelivered, submit_failed, timeout, expired, canceled, rejected, filtered
    stat text NOT NULL,             -- what the customer is told
    money text NOT NULL,            -- where the amount now stands: none, charged, released, refunded
    move text,                      -- what this outcome did with it: charge, release, refund, debit, credit
    reason text,
    PRIMARY KEY (message_id, revision)
) PARTITION BY RANGE (message_id);

-- Turns in a message's life that leave no other fact: moved to another channel, parked, requeued.
CREATE TABLE remarks (
    message_id bigint NOT NULL,
    at bigint NOT NULL,
    channel_id integer,
    kind text NOT NULL,             -- moved, parked, requeued
    detail text NOT NULL
) PARTITION BY RANGE (message_id);
CREATE INDEX remarks_by_message ON remarks (message_id);

-- Each try at handing a receipt or an uplink to a customer.
CREATE TABLE delivery_attempts (
    subject_id bigint NOT NULL,     -- the message or the uplink
    delivery_id bigint NOT NULL,
    msg_id bigint NOT NULL,
    written_at bigint,              -- null if it was given up while the customer was away
    at bigint NOT NULL,
    sequence bigint,
    result bigint,
    connection integer,
    try smallint NOT NULL,
    kind text NOT NULL,             -- confirmed, refused, throttled, unanswered, expired
    last boolean NOT NULL,          -- nothing more will be tried
    transport text NOT NULL DEFAULT 'cmpp',
    error text                      -- why a webhook gave no HTTP status, which is otherwise the result
) PARTITION BY RANGE (subject_id);
CREATE INDEX delivery_attempts_by_subject ON delivery_attempts (subject_id);

-- Attaching, unlike CREATE ... PARTITION OF, does not wait for readers or block the journal.
CREATE FUNCTION add_partitions(day integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    parent text;
    child text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('add_partitions'));
    FOREACH parent IN ARRAY '{messages,attempts,answers,receipts,outcomes,remarks,delivery_attempts}'::text[] LOOP
        child := parent || to_char(day_date(day), '_YYYYMMDD');
        CONTINUE WHEN to_regclass(child) IS NOT NULL;
        EXECUTE format('CREATE TABLE %I (LIKE %I)', child, parent);
        EXECUTE format('ALTER TABLE %I ATTACH PARTITION %I FOR VALUES FROM (%s) TO (%s)',
                       parent, child, first_id(day_start(day)), first_id(day_start(day + 1)));
    END LOOP;
END $$;

-- One row a commit. It settles whether a commit happened when its answer is lost, and tells projectors what to read.
CREATE TABLE batches (
    node smallint NOT NULL,
    number bigint NOT NULL,
    at bigint NOT NULL,
    last_id bigint NOT NULL,        -- the highest id that the node had made
    touched bigint[] NOT NULL,      -- messages with new facts
    PRIMARY KEY (node, number)
);
ALTER TABLE batches ALTER touched SET STORAGE EXTERNAL;  -- compressing ids costs much and saves little


-- Open work ------------------------------------------------------------------------------------------------------
-- Narrow tables whose rows go when the work is done, so a restart reads only what is open.

-- A message without a final status: the lifecycle's state.
CREATE TABLE outbox (
    message_id bigint PRIMARY KEY,
    application_id integer NOT NULL,
    priority boolean NOT NULL,
    step text NOT NULL,             -- scheduled, waiting, sending, doubt, sent, parked
    status text NOT NULL,           -- scheduled, queued, submitted, unknown
    channel_id integer NOT NULL,    -- whoever owns the channel owns the row
    due_at bigint NOT NULL,         -- when the step runs out
    money text NOT NULL,            -- frozen, charged
    attempt smallint NOT NULL,
    unanswered bigint NOT NULL,     -- this attempt's parts, a bit each, that the carrier has not accepted
    undelivered bigint NOT NULL,    -- and that have no good receipt
    doubted smallint NOT NULL,      -- the attempt that was repeated for want of an answer, or 0
    doubted_parts bigint NOT NULL,  -- its parts with no good receipt
    tried integer[],                -- channels that have had their turn
    stat text,                      -- the last failure
    reason text
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 20000, autovacuum_vacuum_cost_delay = 0,
        autovacuum_analyze_threshold = 1000000, vacuum_truncate = off);
CREATE INDEX outbox_lanes ON outbox (channel_id, priority, application_id, message_id) WHERE step = 'waiting';
CREATE INDEX outbox_due ON outbox (due_at);
CREATE INDEX outbox_parked ON outbox (message_id) WHERE step = 'parked';

-- Reports that matched nothing in memory. They are acknowledged once here, and matched in batches.
CREATE TABLE stray_receipts (
    id bigint PRIMARY KEY,
    at bigint NOT NULL,
    due_at bigint NOT NULL,         -- when to look for its message again
    carrier_id bigint NOT NULL,
    channel_id integer NOT NULL,
    address text NOT NULL,
    stat text NOT NULL,
    done_time text NOT NULL
) WITH (vacuum_truncate = off);
CREATE INDEX stray_receipts_due ON stray_receipts (due_at);
CREATE INDEX stray_receipts_by_address ON stray_receipts (address);

-- What anyone but a message's owner wants done to it. The owner deletes the row in the commit that acts on it.
CREATE TABLE inbox (
    id bigint PRIMARY KEY DEFAULT new_id(),
    message_id bigint NOT NULL,
    action text NOT NULL CHECK (action IN ('cancel', 'requeue', 'correct_to_delivered', 'correct_to_undelivered')),
    reason text NOT NULL
);

-- Parts of customers' long messages, until the last one comes.
CREATE TABLE customer_parts (
    id bigint PRIMARY KEY,
    msg_id bigint NOT NULL,
    sequence bigint NOT NULL,
    send_at bigint,
    expires_at bigint,
    application_id integer NOT NULL,
    connection integer NOT NULL,
    reference integer NOT NULL,
    total smallint NOT NULL,
    number smallint NOT NULL,
    fmt smallint NOT NULL,
    wants_receipt boolean NOT NULL,
    service_id text NOT NULL,
    src_id text NOT NULL,
    suffix text NOT NULL,
    addresses text[] NOT NULL,
    content bytea NOT NULL
) WITH (vacuum_truncate = off);

-- What customers are owed: a row for each DELIVER packet or webhook event, until it is confirmed.
-- Anyone but the journal inserts with due_at = 0, which is how the node notices the row.
CREATE TABLE deliveries (
    id bigint NOT NULL DEFAULT new_id(),
    application_id integer NOT NULL,
    subject_id bigint NOT NULL,     -- the message or the uplink
    msg_id bigint NOT NULL,
    address text NOT NULL,
    src_id text NOT NULL,
    service_id text NOT NULL,
    retry boolean NOT NULL,         -- the application's switch when this was made
    stat text,                      -- a receipt's; null for an uplink
    done_at bigint,
    connection integer,             -- the connection to prefer
    fmt smallint,                   -- an uplink's
    udhi boolean,
    content bytea,                  -- for a webhook, the event as it is posted
    tries smallint NOT NULL DEFAULT 0,
    due_at bigint,                  -- null while it may be sent
    transport text NOT NULL DEFAULT 'cmpp',  -- or receipt_webhook, uplink_webhook
    PRIMARY KEY (application_id, transport, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 20000, autovacuum_vacuum_cost_delay = 0,
        autovacuum_analyze_threshold = 1000000, vacuum_truncate = off);
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE due_at IS NOT NULL;

-- Handsets' messages exactly as carriers delivered them, until they are joined and matched.
CREATE TABLE uplink_parts (
    id bigint PRIMARY KEY,
    carrier_id bigint NOT NULL,
    channel_id integer NOT NULL,
    fmt smallint NOT NULL,
    udhi smallint NOT NULL,
    address text NOT NULL,
    dest_id text NOT NULL,
    service_id text NOT NULL,
    content bytea NOT NULL
);

-- How each channel stood when it last changed, for those who ask why a message waits.
CREATE TABLE channel_states (
    channel_id integer PRIMARY KEY,
    node smallint NOT NULL,
    changed_at bigint NOT NULL,
    links smallint NOT NULL,
    hindrance text,                 -- null, offline, stalled, tripped, daily_limit, disabled, throttled
    since bigint,
    reconnects integer NOT NULL,
    retry_at bigint,
    error_kind text,                -- auth_failed, connect_timeout, network_error, protocol_error, heartbeat_timeout
    error text
);

-- UPLINKS


-- The HTTP API ---------------------------------------------------------------------------------------------------
-- An owner is an application's id, negated for its test keys.

CREATE TABLE api_nonces (
    application_id integer NOT NULL,
    nonce text COLLATE "C" NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (application_id, nonce)
);
CREATE INDEX api_nonces_by_age ON api_nonces (at);

-- The first answer under each Idempotency-Key.
CREATE TABLE api_requests (
    owner integer NOT NULL,
    key text COLLATE "C" NOT NULL,
    at bigint NOT NULL,
    fingerprint bytea NOT NULL,     -- of the body and the route
    status smallint NOT NULL,
    answer bytea NOT NULL,
    PRIMARY KEY (owner, key)
);
ALTER TABLE api_requests ALTER answer SET STORAGE EXTERNAL;  -- compressing would hold up the journal
CREATE INDEX api_requests_by_age ON api_requests (at);

CREATE TABLE api_client_ids (
    owner integer NOT NULL,
    client_id text COLLATE "C" NOT NULL,
    message_id bigint NOT NULL,
    PRIMARY KEY (owner, client_id)
);

-- The messages that each commit closed, for customers who pull their receipts.
CREATE TABLE receipt_feed (
    application_id integer NOT NULL,
    is_test boolean NOT NULL,
    id bigint NOT NULL UNIQUE,
    message_ids bigint[] NOT NULL,
    PRIMARY KEY (application_id, is_test, id)
);
ALTER TABLE receipt_feed ALTER message_ids SET STORAGE EXTERNAL;

-- Sent with a test key. They are kept apart, so that no count, bill or report can take them for real.
CREATE TABLE test_messages (
    id bigint PRIMARY KEY,
    send_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    done_at bigint NOT NULL,
    application_id integer NOT NULL,
    units smallint NOT NULL,
    client_id text,
    address text NOT NULL,
    content text NOT NULL,
    status text NOT NULL,
    stat text NOT NULL
);


-- Counters -------------------------------------------------------------------------------------------------------

CREATE TABLE accounts (
    tenant_id integer PRIMARY KEY,
    cash bigint NOT NULL DEFAULT 0,
    frozen bigint NOT NULL DEFAULT 0 CHECK (frozen >= 0),
    credit bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

-- Use of the daily limits: recipients for a tenant or an application, parts for a channel.
CREATE TABLE quotas (
    day integer NOT NULL,
    scope text NOT NULL,            -- tenant, application, channel
    id integer NOT NULL,
    used bigint NOT NULL,
    PRIMARY KEY (day, scope, id)
) WITH (fillfactor = 50);

-- Sums by the day on which a message came. They outlive its facts.
CREATE TABLE daily_totals (
    application_id integer NOT NULL,
    day integer NOT NULL,
    service_id text NOT NULL,
    tenant_id integer NOT NULL,
    submits bigint NOT NULL,
    messages bigint NOT NULL,
    delivered bigint NOT NULL,
    failed bigint NOT NULL,
    repeats_over_limit bigint NOT NULL,  -- refused again for the daily limit, and so not stored again
    frozen bigint NOT NULL,
    spent bigint NOT NULL,
    PRIMARY KEY (application_id, day, service_id)
) WITH (fillfactor = 50);


-- The journal's commit -------------------------------------------------------------------------------------------

-- What a batch took for granted about a tenant's cash + credit - frozen.
CREATE TYPE balance_guard AS (tenant_id integer, above bigint, at_most bigint);
CREATE TYPE quota_use AS (day integer, scope text, id integer, used bigint, allowed bigint);
CREATE TYPE delivery_change AS (application_id integer, transport text, id bigint, tries smallint, due_at bigint);
CREATE TYPE stray_change AS (id bigint, due_at bigint);
CREATE TYPE lane_head AS (channel_id integer, priority boolean, application_id integer, cursor bigint);

-- Writes one batch and returns the spendable balance of each tenant in it. SE001 means that the batch was decided on
-- stale figures. A statement costs time even over an empty array, so each is skipped when its array is null.
CREATE FUNCTION commit_batch(
    batch batches, totals daily_totals[], guards balance_guard[], quota_uses quota_use[],
    new_messages messages[], new_attempts attempts[], new_answers answers[], new_receipts receipts[],
    new_outcomes outcomes[], new_remarks remarks[],
    opened outbox[], changed outbox[], closed bigint[],
    new_deliveries deliveries[], new_delivery_attempts delivery_attempts[],
    delayed_deliveries delivery_change[], done_deliveries delivery_change[],
    new_strays stray_receipts[], delayed_strays stray_change[], done_strays bigint[], doubted_addresses text[],
    done_inbox bigint[], new_parts customer_parts[], done_parts bigint[], new_uplink_parts uplink_parts[],
    new_nonces api_nonces[], new_requests api_requests[], new_client_ids api_client_ids[], new_feed receipt_feed[],
    new_test_messages test_messages[]
) RETURNS TABLE (tenant integer, spendable bigint) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO batches SELECT (batch).*;

    IF totals IS NOT NULL THEN
        PERFORM FROM accounts WHERE tenant_id = ANY (ARRAY(SELECT t.tenant_id FROM unnest(totals) t))
        ORDER BY tenant_id FOR NO KEY UPDATE;
        IF EXISTS (SELECT FROM unnest(guards) g JOIN accounts a USING (tenant_id)
                   WHERE a.cash + a.credit - a.frozen <= g.above OR a.cash + a.credit - a.frozen > g.at_most) THEN
            RAISE 'a balance has changed' USING ERRCODE = 'SE001';
        END IF;
        RETURN QUERY
            UPDATE accounts a SET cash = a.cash - t.spent, frozen = a.frozen + t.frozen
            FROM (SELECT u.tenant_id, sum(u.spent)::bigint AS spent, sum(u.frozen)::bigint AS frozen
                  FROM unnest(totals) u GROUP BY 1) t
            WHERE a.tenant_id = t.tenant_id
            RETURNING a.tenant_id, a.cash + a.credit - a.frozen;
        INSERT INTO daily_totals AS d SELECT * FROM unnest(totals)
        ON CONFLICT (application_id, day, service_id) DO UPDATE SET
            submits = d.submits + excluded.submits, messages = d.messages + excluded.messages,
            delivered = d.delivered + excluded.delivered, failed = d.failed + excluded.failed,
            repeats_over_limit = d.repeats_over_limit + excluded.repeats_over_limit,
            frozen = d.frozen + excluded.frozen, spent = d.spent + excluded.spent;
    END IF;

    IF quota_uses IS NOT NULL THEN
        INSERT INTO quotas AS q SELECT u.day, u.scope, u.id, u.used FROM unnest(quota_uses) u ORDER BY 1, 2, 3
        ON CONFLICT (day, scope, id) DO UPDATE SET used = q.used + excluded.used;
        IF EXISTS (SELECT FROM unnest(quota_uses) u JOIN quotas q USING (day, scope, id) WHERE q.used > u.allowed) THEN
            RAISE 'a daily limit has been reached' USING ERRCODE = 'SE001';
        END IF;
    END IF;

    IF new_messages IS NOT NULL THEN INSERT INTO messages SELECT * FROM unnest(new_messages); END IF;
    IF new_attempts IS NOT NULL THEN INSERT INTO attempts SELECT * FROM unnest(new_attempts); END IF;
    IF new_answers IS NOT NULL THEN INSERT INTO answers SELECT * FROM unnest(new_answers); END IF;
    IF new_receipts IS NOT NULL THEN INSERT INTO receipts SELECT * FROM unnest(new_receipts); END IF;
    IF new_outcomes IS NOT NULL THEN INSERT INTO outcomes SELECT * FROM unnest(new_outcomes); END IF;
    IF new_remarks IS NOT NULL THEN INSERT INTO remarks SELECT * FROM unnest(new_remarks); END IF;

    IF opened IS NOT NULL THEN INSERT INTO outbox SELECT * FROM unnest(opened); END IF;
    IF changed IS NOT NULL THEN
        UPDATE outbox o SET
            step = c.step, status = c.status, channel_id = c.channel_id, due_at = c.due_at, money = c.money,
            attempt = c.attempt, unanswered = c.unanswered, undelivered = c.undelivered, doubted = c.doubted,
            doubted_parts = c.doubted_parts, tried = c.tried, stat = c.stat, reason = c.reason
        FROM unnest(changed) c WHERE o.message_id = c.message_id;
    END IF;
    IF closed IS NOT NULL THEN DELETE FROM outbox WHERE message_id = ANY (closed); END IF;

    IF new_deliveries IS NOT NULL THEN INSERT INTO deliveries SELECT * FROM unnest(new_deliveries); END IF;
    IF new_delivery_attempts IS NOT NULL THEN
        INSERT INTO delivery_attempts SELECT * FROM unnest(new_delivery_attempts);
    END IF;
    IF delayed_deliveries IS NOT NULL THEN
        UPDATE deliveries d SET tries = c.tries, due_at = c.due_at
        FROM unnest(delayed_deliveries) c
        WHERE (d.application_id, d.transport, d.id) = (c.application_id, c.transport, c.id);
    END IF;
    IF done_deliveries IS NOT NULL THEN
        DELETE FROM deliveries d USING unnest(done_deliveries) c
        WHERE (d.application_id, d.transport, d.id) = (c.application_id, c.transport, c.id);
    END IF;

    IF new_strays IS NOT NULL THEN INSERT INTO stray_receipts SELECT * FROM unnest(new_strays); END IF;
    IF delayed_strays IS NOT NULL THEN
        UPDATE stray_receipts s SET due_at = c.due_at FROM unnest(delayed_strays) c WHERE s.id = c.id;
    END IF;
    IF done_strays IS NOT NULL THEN DELETE FROM stray_receipts WHERE id = ANY (done_strays); END IF;
    IF doubted_addresses IS NOT NULL THEN
        UPDATE stray_receipts SET due_at = (batch).at WHERE address = ANY (doubted_addresses);
    END IF;

    IF done_inbox IS NOT NULL THEN DELETE FROM inbox WHERE id = ANY (done_inbox); END IF;
    IF new_parts IS NOT NULL THEN INSERT INTO customer_parts SELECT * FROM unnest(new_parts); END IF;
    IF done_parts IS NOT NULL THEN DELETE FROM customer_parts WHERE id = ANY (done_parts); END IF;
    IF new_uplink_parts IS NOT NULL THEN INSERT INTO uplink_parts SELECT * FROM unnest(new_uplink_parts); END IF;

    IF new_nonces IS NOT NULL THEN INSERT INTO api_nonces SELECT * FROM unnest(new_nonces); END IF;
    IF new_requests IS NOT NULL THEN INSERT INTO api_requests SELECT * FROM unnest(new_requests); END IF;
    IF new_client_ids IS NOT NULL THEN INSERT INTO api_client_ids SELECT * FROM unnest(new_client_ids); END IF;
    IF new_feed IS NOT NULL THEN INSERT INTO receipt_feed SELECT * FROM unnest(new_feed); END IF;
    IF new_test_messages IS NOT NULL THEN INSERT INTO test_messages SELECT * FROM unnest(new_test_messages); END IF;
END $$;


-- Views ----------------------------------------------------------------------------------------------------------

-- Every movement of a message's money, as changes to its tenant's cash and frozen amounts.
CREATE VIEW message_ledger AS
    SELECT id AS message_id, tenant_id, id_millis(id) AS at, 'freeze' AS move, 0::bigint AS cash, amount AS frozen
    FROM messages WHERE amount <> 0
    UNION ALL
    SELECT a.message_id, m.tenant_id, a.at, 'charge', -a.charged, -a.charged
    FROM answers a JOIN messages m ON m.id = a.message_id WHERE a.charged <> 0
    UNION ALL
    SELECT message_id, tenant_id, at, move,
           CASE WHEN move IN ('charge', 'debit') THEN -amount WHEN move IN ('refund', 'credit') THEN amount ELSE 0 END,
           CASE WHEN move IN ('charge', 'release') THEN -amount ELSE 0 END
    FROM outcomes WHERE move IS NOT NULL AND amount <> 0;
