-- Configuration --------------------------------------------------------------------------------------------------
-- What operators set. Defaults and the finer limits belong to the services' typed inputs, whose fields these columns
-- mirror and docs/setup.md explains. A `sealed` value is encrypted under the master key.

CREATE DOMAIN sealed AS bytea;
CREATE DOMAIN digits AS text CHECK (VALUE ~ '^[0-9]{0,21}$');
CREATE DOMAIN switch AS text CHECK (VALUE IN ('active', 'disabled'));
CREATE DOMAIN verdict AS text CHECK (VALUE IN ('draft', 'pending', 'approved', 'rejected', 'disabled'));
CREATE DOMAIN carrier AS text CHECK (VALUE IN ('mobile', 'unicom', 'telecom'));
CREATE DOMAIN message_class AS text CHECK (VALUE IN ('otp', 'notice', 'marketing'));

CREATE TABLE tenants (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    status switch NOT NULL,
    rate integer CHECK (rate > 0),
    daily_limit integer CHECK (daily_limit >= 0),
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Every change to accounts.cash that is not a message's. A negative amount is a reversal.
CREATE TABLE recharges (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id integer NOT NULL REFERENCES tenants,
    amount bigint NOT NULL CHECK (amount <> 0),
    cash_after bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    note text NOT NULL,
    idempotency_key text UNIQUE     -- a repeated request pays once
);
CREATE INDEX recharges_by_tenant ON recharges (tenant_id, id);

CREATE TABLE channels (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    status switch NOT NULL,
    carrier text NOT NULL CHECK (carrier IN ('mobile', 'unicom', 'telecom', 'all')),
    region text NOT NULL,           -- national, or a province
    host text NOT NULL,
    port integer NOT NULL CHECK (port BETWEEN 1 AND 65535),
    version text NOT NULL CHECK (version IN ('2.0', '2.1', '3.0')),
    account text NOT NULL,
    password sealed NOT NULL,
    pad_account boolean NOT NULL,
    connections integer NOT NULL CHECK (connections > 0),
    "window" integer NOT NULL CHECK ("window" > 0),
    heartbeat_seconds float8 NOT NULL CHECK (heartbeat_seconds > 0),
    heartbeat_misses integer NOT NULL CHECK (heartbeat_misses > 0),
    connect_seconds float8 NOT NULL CHECK (connect_seconds > 0),
    reconnect_seconds float8[] NOT NULL CHECK (cardinality(reconnect_seconds) > 0),
    src_id digits NOT NULL CHECK (src_id <> ''),
    msg_src text,                   -- null for the account
    service_id text NOT NULL,
    fee_type text NOT NULL,
    fee_code text NOT NULL,
    encoding text NOT NULL CHECK (encoding IN ('ucs2', 'gbk')),
    carrier_signs text NOT NULL CHECK (carrier_signs IN ('no', 'start', 'end')),
    rate integer NOT NULL CHECK (rate > 0),
    daily_limit integer CHECK (daily_limit >= 0),
    cost bigint NOT NULL CHECK (cost >= 0),
    cost_on text NOT NULL CHECK (cost_on IN ('acceptance', 'delivery')),
    classes text[] NOT NULL CHECK (classes <@ '{otp,notice,marketing}'),
    needs_filing boolean NOT NULL,
    answer_seconds float8 NOT NULL CHECK (answer_seconds > 0),
    doubt_seconds float8 NOT NULL CHECK (doubt_seconds > 0),
    otp_doubt_seconds float8 NOT NULL CHECK (otp_doubt_seconds > 0),
    receipt_hours float8 NOT NULL CHECK (receipt_hours > 0),
    one_receipt boolean NOT NULL,
    unknown_is_final boolean NOT NULL,
    final_codes text[] NOT NULL,
    breaker_sample integer NOT NULL CHECK (breaker_sample > 0),
    breaker_failure_percent integer NOT NULL CHECK (breaker_failure_percent BETWEEN 1 AND 100),
    breaker_silence_seconds float8 NOT NULL CHECK (breaker_silence_seconds >= 0),
    breaker_rest_seconds float8 NOT NULL CHECK (breaker_rest_seconds > 0),
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE channel_groups (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    carrier carrier NOT NULL,
    failover boolean NOT NULL,
    failover_minutes integer NOT NULL CHECK (failover_minutes BETWEEN 1 AND 4320),
    fail_when_offline boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (id, carrier)
);

-- A member serves its channel's region.
CREATE TABLE group_members (
    group_id integer NOT NULL REFERENCES channel_groups,
    channel_id integer NOT NULL REFERENCES channels,
    priority integer NOT NULL CHECK (priority > 0),
    weight integer NOT NULL CHECK (weight > 0),
    PRIMARY KEY (group_id, channel_id)
);

CREATE TABLE applications (
    id integer GENERATED ALWAYS AS IDENTITY (MAXVALUE 4194303) PRIMARY KEY,  -- 22 bits: see list_entry
    tenant_id integer NOT NULL REFERENCES tenants,
    name text NOT NULL,
    status switch NOT NULL,
    message_class message_class NOT NULL,
    queue text NOT NULL CHECK (queue IN ('normal', 'priority')),
    mismatch text NOT NULL CHECK (mismatch IN ('reject', 'manual_review', 'direct_send')),
    price bigint NOT NULL CHECK (price >= 0),
    charge_on text NOT NULL CHECK (charge_on IN ('acceptance', 'delivery', 'submission')),
    validity_seconds integer CHECK (validity_seconds > 0),
    rate integer CHECK (rate > 0),
    daily_limit integer NOT NULL CHECK (daily_limit >= 0),
    cmpp_enabled boolean NOT NULL,
    account text NOT NULL UNIQUE CHECK (account ~ '^[0-9]{6}$'),
    password sealed NOT NULL,
    allowed_networks cidr[] NOT NULL,
    max_connections integer NOT NULL CHECK (max_connections > 0),
    "window" integer NOT NULL CHECK ("window" > 0),
    extension digits NOT NULL,
    padding digits NOT NULL,
    allow_empty_source boolean NOT NULL,
    allow_full_number boolean NOT NULL,
    allow_suffix boolean NOT NULL,
    first_part_receipt boolean NOT NULL,
    msg_id_run boolean NOT NULL,
    retry_receipts boolean NOT NULL,
    retry_uplinks boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT applications_name_key UNIQUE (tenant_id, name),
    CHECK (length(padding || extension) <= 21 AND (padding = '' OR extension <> ''))
);
-- No two customers write the same Src_Id.
CREATE UNIQUE INDEX applications_extension_key ON applications ((padding || extension)) WHERE extension <> '';

CREATE TABLE application_groups (
    application_id integer NOT NULL REFERENCES applications,
    carrier carrier NOT NULL,
    group_id integer NOT NULL,
    PRIMARY KEY (application_id, carrier),
    FOREIGN KEY (group_id, carrier) REFERENCES channel_groups (id, carrier)
);

CREATE TABLE http_settings (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL UNIQUE REFERENCES applications,
    status switch NOT NULL,
    qps integer NOT NULL CHECK (qps > 0),
    allowed_networks cidr[] NOT NULL,
    receipt_url text,
    uplink_url text,
    webhook_secret sealed,
    old_webhook_secret sealed,      -- signs too, while the customer changes over
    capabilities text[] NOT NULL,
    webhook_seconds double precision NOT NULL,
    webhook_tries integer NOT NULL,
    webhook_batch integer NOT NULL,
    webhook_connections integer NOT NULL,
    tolerance_seconds integer NOT NULL,
    max_credentials integer NOT NULL,
    uplink_days integer NOT NULL,
    uplink_page_size integer NOT NULL,
    CHECK (webhook_secret IS NOT NULL OR coalesce(receipt_url, uplink_url) IS NULL)
);

CREATE TABLE http_credentials (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL REFERENCES applications,
    name text NOT NULL,
    status switch NOT NULL,
    key text NOT NULL UNIQUE,
    secret sealed NOT NULL,
    test boolean NOT NULL,          -- what it sends reaches no carrier and costs nothing
    created_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT http_credentials_name_key UNIQUE (application_id, name)
);

CREATE TABLE signatures (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL REFERENCES applications,
    name text NOT NULL CHECK (name ~ '^【[^【】]+】$'),
    status verdict NOT NULL,
    extension digits NOT NULL,      -- follows the application's
    created_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT signatures_name_key UNIQUE (application_id, name),
    UNIQUE (id, application_id)
);

-- Every extension ever given out. None goes to a second holder, so a late reply cannot reach a stranger.
CREATE TABLE extensions (
    code digits COLLATE "C" NOT NULL CHECK (code <> ''),
    application_id integer NOT NULL REFERENCES applications,
    signature_id integer REFERENCES signatures  -- null for the application's own
);
CREATE UNIQUE INDEX application_extensions ON extensions (code) WHERE signature_id IS NULL;
CREATE UNIQUE INDEX signature_extensions ON extensions (application_id, code) WHERE signature_id IS NOT NULL;

CREATE TABLE filings (
    signature_id integer NOT NULL REFERENCES signatures,
    channel_id integer NOT NULL REFERENCES channels,
    status text NOT NULL
        CHECK (status IN ('waiting_material', 'pending', 'exporting', 'submitted', 'approved', 'rejected')),
    changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (signature_id, channel_id)
);

CREATE TABLE templates (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL,
    signature_id integer NOT NULL,  -- the one with which the content begins
    name text NOT NULL,
    status verdict NOT NULL,
    content text NOT NULL,
    message_class message_class,    -- null for the application's
    created_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT templates_name_key UNIQUE (application_id, name),
    FOREIGN KEY (signature_id, application_id) REFERENCES signatures (id, application_id)
);

CREATE TABLE sensitive_words (
    word text PRIMARY KEY CHECK (word <> ''),  -- in lower case
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Lists of millions are read a shard at a time, each entry as a number with a 22-bit tag.
CREATE FUNCTION list_shard(number bigint) RETURNS integer IMMUTABLE RETURN number % 1021;
CREATE FUNCTION list_entry(number bigint, tag integer) RETURNS bytea IMMUTABLE RETURN int8send(number << 22 | tag);

CREATE TABLE blocked_numbers (
    number bigint NOT NULL CHECK (number BETWEEN 10000000000 AND 1999999999999),
    created_at timestamptz NOT NULL DEFAULT now(),
    application_id integer REFERENCES applications,  -- null for the whole platform
    reason text NOT NULL
);
CREATE UNIQUE INDEX blocked_numbers_by_shard
    ON blocked_numbers (list_shard(number), number, coalesce(application_id, 0)) INCLUDE (application_id);

-- Numbers that have left the carrier which their prefix names.
CREATE TABLE ported_numbers (
    number bigint NOT NULL CHECK (number BETWEEN 10000000000 AND 1999999999999),
    carrier carrier NOT NULL
);
CREATE UNIQUE INDEX ported_numbers_by_shard ON ported_numbers (list_shard(number), number) INCLUDE (carrier);

-- The longest prefix decides, and a number that has none goes to China Mobile, as does China Broadnet's 192.
CREATE TABLE carrier_prefixes (
    prefix text PRIMARY KEY CHECK (prefix ~ '^1[0-9]{2,6}$'),
    carrier carrier NOT NULL
);
INSERT INTO carrier_prefixes
SELECT unnest('{134,135,136,137,138,139,147,148,150,151,152,157,158,159,165,1703,1705,1706,172,178,182,183,184,187,188,
                192,195,197,198}'::text[]), 'mobile'
UNION ALL
SELECT unnest('{130,131,132,145,146,155,156,166,167,1704,1707,1708,1709,171,175,176,185,186,196}'::text[]), 'unicom'
UNION ALL
SELECT unnest('{133,1349,149,153,162,1700,1701,1702,173,177,180,181,189,190,191,193,199}'::text[]), 'telecom';

-- Where the numbers that begin with these seven digits are registered.
CREATE TABLE segments (
    segment integer PRIMARY KEY CHECK (segment BETWEEN 1000000 AND 1999999),
    province text NOT NULL,
    city text NOT NULL
);

CREATE TABLE switches (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    normal_paused boolean NOT NULL DEFAULT false
);
INSERT INTO switches DEFAULT VALUES;

CREATE TABLE users (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    status switch NOT NULL,
    role text NOT NULL CHECK (role IN ('platform_admin', 'reviewer', 'tenant_admin', 'tenant_user')),
    tenant_id integer REFERENCES tenants,
    password_hash text NOT NULL,    -- Argon2id
    created_at timestamptz NOT NULL DEFAULT now(),
    CHECK ((tenant_id IS NOT NULL) = (role IN ('tenant_admin', 'tenant_user')))
);
CREATE UNIQUE INDEX users_name_key ON users (lower(name));

-- Who changed what. It never holds a secret or a whole mobile number.
CREATE TABLE audit_log (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    action text NOT NULL,           -- created, changed, added, removed, recharged
    kind text NOT NULL,
    subject_id integer,
    subject text NOT NULL,          -- its name at the time
    detail jsonb NOT NULL
);
CREATE INDEX audit_log_by_subject ON audit_log (kind, subject_id);

-- What a setup file last said of each thing, which tells an edit of the file from a change made by someone else.
CREATE TABLE applied (
    kind text NOT NULL,
    id integer NOT NULL,
    said sealed NOT NULL,
    PRIMARY KEY (kind, id)
);

-- The snapshot's parts, each stamped by the transaction that last changed it. Nodes rebuild those whose stamp differs.
CREATE TABLE configuration_versions (
    part text NOT NULL,
    piece integer NOT NULL,         -- a list's shard, the application for content, otherwise 0
    stamp text NOT NULL,
    PRIMARY KEY (part, piece)
);

-- One transaction changes the configuration at a time, so that rules which span several rows hold.
CREATE FUNCTION lock_configuration() RETURNS void RETURN pg_advisory_xact_lock(hashtext('configuration'));

-- Its arguments are the part, and the expression that gives a row's piece.
CREATE FUNCTION stamp_configuration() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ours text := pg_current_xact_id() || '@' || extract(epoch FROM now());
    pieces integer[] := '{0}';
BEGIN
    PERFORM lock_configuration();
    IF TG_OP = 'TRUNCATE' THEN
        pieces := pieces || ARRAY(SELECT piece FROM configuration_versions WHERE part = TG_ARGV[0] AND piece <> 0);
    ELSE
        EXECUTE format('SELECT ARRAY(SELECT DISTINCT %s FROM (%s) changed)', TG_ARGV[1], CASE TG_OP
            WHEN 'INSERT' THEN 'TABLE new_rows' WHEN 'DELETE' THEN 'TABLE old_rows'
            ELSE 'TABLE new_rows UNION ALL TABLE old_rows' END) INTO pieces;
    END IF;
    INSERT INTO configuration_versions AS v SELECT TG_ARGV[0], unnest(pieces), ours
    ON CONFLICT (part, piece) DO UPDATE SET stamp = ours WHERE v.stamp <> ours;
    IF FOUND THEN NOTIFY configuration; END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    watch record;
BEGIN
    FOR watch IN SELECT * FROM (VALUES
        ('tenants', 'applications', '0'), ('applications', 'applications', '0'),
        ('application_groups', 'applications', '0'), ('channel_groups', 'applications', '0'),
        ('group_members', 'applications', '0'), ('channels', 'channels', '0'), ('filings', 'filings', '0'),
        ('signatures', 'content', 'application_id'), ('templates', 'content', 'application_id'),
        ('sensitive_words', 'words', '0'), ('blocked_numbers', 'blocked', 'list_shard(number)'),
        ('ported_numbers', 'ported', 'list_shard(number)'), ('carrier_prefixes', 'prefixes', '0'),
        ('segments', 'segments', '0'), ('switches', 'switches', '0'), ('http_settings', 'applications', '0'),
        ('http_credentials', 'credentials', '0')
    ) watched (name, part, piece), (VALUES
        ('insert', 'REFERENCING NEW TABLE new_rows'), ('update', 'REFERENCING NEW TABLE new_rows OLD TABLE old_rows'),
        ('delete', 'REFERENCING OLD TABLE old_rows'), ('truncate', '')
    ) events (event, tables) LOOP
        EXECUTE format('CREATE TRIGGER stamp_%s AFTER %1$s ON %I %s EXECUTE FUNCTION stamp_configuration(%L, %L)',
                       watch.event, watch.name, watch.tables, watch.part, watch.piece);
    END LOOP;
END $$;
