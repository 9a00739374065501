-- Projections ----------------------------------------------------------------------------------------------------
-- Derived from the facts by the projector, a few seconds behind the journal. `recount` makes any day's rows again.

-- The last batch of each node that has been folded in.
CREATE TABLE projector_cursors (
    node smallint PRIMARY KEY,
    number bigint NOT NULL,
    written_by xid NOT NULL         -- equals the row's xmin, unless the database has been restored from a dump
);

-- Sums by the hour and by the day on which a message came. They outlive its facts.
-- With channel 0 they count messages; with a channel they count the attempts on it.
CREATE TABLE traffic (
    span text NOT NULL,             -- hour, day
    start bigint NOT NULL,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    signature_id integer NOT NULL,  -- 0 for none
    channel_id integer NOT NULL,
    submitted bigint NOT NULL,
    refused bigint NOT NULL,
    delivered bigint NOT NULL,
    failed bigint NOT NULL,
    submitted_units bigint NOT NULL,
    refused_units bigint NOT NULL,
    delivered_units bigint NOT NULL,
    failed_units bigint NOT NULL,
    spent bigint NOT NULL,
    returned bigint NOT NULL,
    cost bigint NOT NULL,
    timed bigint NOT NULL,          -- delivered by a receipt, not by a correction
    timed_millis bigint NOT NULL,
    PRIMARY KEY (span, start, application_id, signature_id, channel_id)
) WITH (fillfactor = 80);

-- Money by the day on which it moved.
CREATE TABLE money_days (
    day integer NOT NULL,
    tenant_id integer NOT NULL,
    message_day integer NOT NULL,
    charged bigint NOT NULL,
    refunded bigint NOT NULL,
    released bigint NOT NULL,
    PRIMARY KEY (day, tenant_id, message_day)
) WITH (fillfactor = 80);

-- Which messages of a minute bear a mark: a final status, a return of money or a packet that went wrong. It stands in
-- for the indexes that would slow the journal. A mark is never taken back, so readers check it against the facts.
CREATE TABLE message_marks (
    minute integer NOT NULL,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    channel_id integer NOT NULL,    -- a status is noted under each channel that had the message; 0 for none
    mark text COLLATE "C" NOT NULL,
    ids bigint[] NOT NULL
);
ALTER TABLE message_marks ALTER ids SET STORAGE EXTERNAL;
-- The trailing columns let a combination of filters be judged inside the index.
CREATE INDEX message_marks_by_tenant ON message_marks (tenant_id, minute, channel_id, mark);
CREATE INDEX message_marks_by_application ON message_marks (application_id, minute, channel_id, mark);
CREATE INDEX message_marks_by_channel ON message_marks (channel_id, minute, mark);
CREATE INDEX message_marks_by_mark ON message_marks (mark, minute);

CREATE INDEX delivery_attempts_unconfirmed ON delivery_attempts (kind, subject_id) WHERE kind <> 'confirmed';

-- A recharge's place among the ids of messages, for the ledger that lists both.
CREATE FUNCTION recharge_place(at timestamptz, id integer) RETURNS bigint IMMUTABLE
    RETURN first_id(floor(extract(epoch FROM at - timestamptz 'epoch') * 1000)::bigint) | ((id & 65535) << 6);
CREATE INDEX recharges_by_place ON recharges (recharge_place(at, id));
