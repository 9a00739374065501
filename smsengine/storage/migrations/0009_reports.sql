-- Reports and retention ------------------------------------------------------------------------------------------

ALTER TABLE traffic ADD canceled bigint NOT NULL DEFAULT 0;  -- of the failed, those withdrawn before any attempt

-- How a final status is counted. Of a message that is only `accepted`, nobody knows whether it arrived.
CREATE FUNCTION verdict_of(status text) RETURNS text IMMUTABLE RETURN CASE status
    WHEN 'delivered' THEN 'delivered' WHEN 'accepted' THEN 'unknown'
    WHEN 'rejected' THEN 'refused' WHEN 'filtered' THEN 'refused' ELSE 'failed' END;

CREATE FUNCTION date_day(date date) RETURNS integer IMMUTABLE RETURN date - date '1970-01-01';
CREATE FUNCTION month_of(day integer) RETURNS date IMMUTABLE RETURN date_trunc('month', day_date(day)::timestamp)::date;

-- It rises whenever the projector folds in a fact about a message of that day.
CREATE TABLE day_versions (
    day integer PRIMARY KEY,
    version bigint NOT NULL DEFAULT 1
) WITH (fillfactor = 50);

-- The days that have reports. One whose version differs from `day_versions` is built again.
CREATE TABLE report_days (
    day integer PRIMARY KEY,
    version bigint NOT NULL,
    built_at bigint NOT NULL,
    took_millis integer NOT NULL
);

-- Days that an operator wants built again.
CREATE TABLE report_requests (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    day integer NOT NULL
);

-- What the reconciliation, profit and quality reports show, in billing units. It outlives the facts.
CREATE TABLE report_rows (
    dimension text NOT NULL,        -- tenant, application, signature, link, channel
    day integer NOT NULL,
    place integer NOT NULL,         -- 1 for the one that sent most that day
    tenant_id integer NOT NULL,     -- each id is 0 where there is none, or the dimension has none
    application_id integer NOT NULL,
    signature_id integer NOT NULL,
    link_id integer NOT NULL,
    channel_id integer NOT NULL,
    submitted bigint NOT NULL,
    sent bigint NOT NULL,           -- less the delivered and the failed, this leaves the unknown
    delivered bigint NOT NULL,
    failed bigint NOT NULL,
    income bigint NOT NULL,
    returned bigint NOT NULL,
    cost bigint NOT NULL,
    timed bigint NOT NULL,          -- the messages that arrived no later than the 95th percentile
    timed_millis bigint NOT NULL,
    PRIMARY KEY (dimension, day, place)
);

-- The ids by which a dimension groups.
CREATE FUNCTION report_key(dimension text, tenant integer, application integer, signature integer, link integer, channel integer)
RETURNS TABLE (tenant_id integer, application_id integer, signature_id integer, link_id integer, channel_id integer)
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN dimension <> 'channel' THEN tenant ELSE 0 END,
           CASE WHEN dimension IN ('application', 'signature', 'link') THEN application ELSE 0 END,
           CASE WHEN dimension IN ('signature', 'link') THEN signature ELSE 0 END,
           CASE WHEN dimension = 'link' THEN link ELSE 0 END,
           CASE WHEN dimension = 'channel' THEN channel ELSE 0 END
$$;

CREATE FUNCTION report_names(tenant_id integer, application_id integer, signature_id integer, link_id integer, channel_id integer)
RETURNS TABLE (tenant text, application text, signature text, link text, channel text) LANGUAGE sql STABLE AS $$
    SELECT (SELECT name FROM tenants WHERE id = $1), (SELECT name FROM applications WHERE id = $2),
           (SELECT name FROM signatures WHERE id = $3), (SELECT url FROM links WHERE id = $4),
           (SELECT name FROM channels WHERE id = $5)
$$;

CREATE FUNCTION sum_of_lines(lines jsonb) RETURNS bigint IMMUTABLE
    RETURN (SELECT coalesce(sum((line ->> 'amount')::bigint), 0) FROM jsonb_array_elements(lines) line);

-- A month of a tenant's cash. The lines lie in the row, so that none can be added later.
CREATE TABLE statements (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id integer NOT NULL REFERENCES tenants,
    serial integer NOT NULL,        -- a tenant's statements count from 1, with no gap
    month date NOT NULL,
    number text NOT NULL UNIQUE,
    issued_at timestamptz NOT NULL DEFAULT now(),
    tenant text NOT NULL,           -- its name at the time
    opening bigint NOT NULL,
    recharged bigint NOT NULL,      -- these three are changes to the cash, so `charged` is negative
    charged bigint NOT NULL,
    refunded bigint NOT NULL,
    closing bigint NOT NULL,
    lines jsonb NOT NULL,
    UNIQUE (tenant_id, serial),
    UNIQUE (month, tenant_id),
    CHECK (closing = opening + recharged + charged + refunded AND closing = opening + sum_of_lines(lines))
);

CREATE FUNCTION keep_statements() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a statement never changes once it is issued' USING ERRCODE = 'restrict_violation';
END $$;
CREATE TRIGGER keep_statements BEFORE UPDATE OR DELETE OR TRUNCATE ON statements EXECUTE FUNCTION keep_statements();

CREATE TABLE retention_settings (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    keep_months integer NOT NULL DEFAULT 12 CHECK (keep_months > 0),
    purge_automatically boolean NOT NULL DEFAULT false,
    audit_days integer NOT NULL DEFAULT 180 CHECK (audit_days > 0),
    system_log_days integer NOT NULL DEFAULT 30 CHECK (system_log_days > 0)
);
INSERT INTO retention_settings DEFAULT VALUES;

-- Months whose messages are gone or going, always the oldest. From the request on, none of their messages changes.
CREATE TABLE purges (
    month date PRIMARY KEY,
    end_day integer NOT NULL,       -- the first day after it
    actor text NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT now(),
    settled_at timestamptz,         -- `purged_totals` stands in for its facts, which may now go
    finished_at timestamptz,
    obstacle text                   -- why it has stopped for now
);

-- The first day whose facts can be relied on.
CREATE FUNCTION first_kept_day() RETURNS integer STABLE
    RETURN (SELECT coalesce(max(end_day), 0) FROM purges WHERE settled_at IS NOT NULL);

-- What a purged month's facts added up to. `smsengine check` holds the balances and the daily totals to it.
CREATE TABLE purged_totals (
    month date NOT NULL REFERENCES purges,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    messages bigint NOT NULL,
    delivered bigint NOT NULL,
    failed bigint NOT NULL,
    spent bigint NOT NULL,
    PRIMARY KEY (month, application_id)
);

-- A correction would move money that the totals above have already counted.
CREATE FUNCTION refuse_purged() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT min(message_id) FROM asked) < (SELECT first_id(day_start(max(end_day))) FROM purges) THEN
        RAISE 'the month of this message is being purged' USING ERRCODE = 'restrict_violation';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER refuse_purged AFTER INSERT ON inbox REFERENCING NEW TABLE asked EXECUTE FUNCTION refuse_purged();

-- Rows that have left `audit_log`, a month in one or more files. Nothing deletes these.
CREATE TABLE audit_archives (
    file_id integer PRIMARY KEY REFERENCES files,
    month date NOT NULL,
    entries integer NOT NULL
);
