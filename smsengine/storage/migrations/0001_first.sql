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

CREATE DOMAIN sealed AS bytea;  -- encrypted under the master key; a rotation finds every column of this type

-- A known text sealed under the master key, so that a wrong key is refused at the start.
CREATE TABLE master_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    proof sealed NOT NULL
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


-- Configuration --------------------------------------------------------------------------------------------------
-- What operators set. Defaults and the finer limits belong to the services' typed inputs, whose fields these columns
-- mirror and docs/setup.md explains.

CREATE DOMAIN digits AS text CHECK (VALUE ~ '^[0-9]{0,21}$');
CREATE DOMAIN switch AS text CHECK (VALUE IN ('active', 'disabled'));
CREATE DOMAIN verdict AS text CHECK (VALUE IN ('draft', 'pending', 'approved', 'rejected', 'disabled'));
CREATE DOMAIN carrier AS text CHECK (VALUE IN ('mobile', 'unicom', 'telecom'));
-- What a message is routed by: its number's carrier, or its medium if it is not an SMS.
CREATE DOMAIN network AS text
    CHECK (VALUE IN ('mobile', 'unicom', 'telecom', 'email', 'push', 'inapp', 'webhook', 'wecom'));
CREATE DOMAIN message_class AS text CHECK (VALUE IN ('otp', 'notice', 'marketing'));

CREATE TABLE tenants (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    status switch NOT NULL,
    rate integer CHECK (rate > 0),
    daily_limit integer CHECK (daily_limit >= 0),
    created_at timestamptz NOT NULL DEFAULT now(),
    archived_at timestamptz CHECK (archived_at IS NULL OR status = 'disabled'),  -- the name stays taken
    certified boolean NOT NULL DEFAULT true,
    storage_mb integer NOT NULL DEFAULT 2048 CHECK (storage_mb > 0),
    review_window_seconds integer NOT NULL DEFAULT 10 CHECK (review_window_seconds > 0)
);

-- Uploads and generated files. Their bytes lie under `key`, in the data folder or in S3.
CREATE TABLE files (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text UNIQUE,                -- null once it has expired and its bytes are gone; the row stays for those who name it
    tenant_id integer REFERENCES tenants,  -- null for the platform's own
    name text NOT NULL,
    media_type text NOT NULL,
    size bigint NOT NULL,
    sha256 bytea NOT NULL,
    purpose text NOT NULL,
    operator_needs text NOT NULL,   -- the permission with which an operator may read it
    tenant_needs text,              -- and its tenant's users; null if none of them may
    has_numbers boolean NOT NULL,   -- whole mobile numbers, so an operator needs `reveal` too
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz          -- null to keep it
);
CREATE INDEX files_by_tenant ON files (tenant_id) INCLUDE (size, expires_at) WHERE key IS NOT NULL;
CREATE INDEX files_due ON files (expires_at) WHERE key IS NOT NULL;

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

-- For a kind other than cmpp, host, account, password and src_id are empty.
CREATE TABLE channels (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    status switch NOT NULL,
    carrier text NOT NULL
        CHECK (carrier IN ('mobile', 'unicom', 'telecom', 'all', 'email', 'push', 'inapp', 'webhook', 'wecom')),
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
    src_id digits NOT NULL CHECK ((src_id <> '') = (kind = 'cmpp')),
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
    created_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz,         -- the row and its name stay, for the messages that it carried
    kind text NOT NULL,
    options jsonb NOT NULL,         -- the kind's own, where they differ from its defaults
    secrets sealed NOT NULL,        -- likewise, as one JSON object
    callback_key sealed NOT NULL,   -- in the addresses that its vendor posts to
    retry_seconds float8[] NOT NULL,
    -- The only tenant that it serves. By name and deferred, since a setup file makes channels before tenants.
    tenant text REFERENCES tenants (name) ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED,
    tls boolean NOT NULL,
    tls_verify boolean NOT NULL,
    tls_ca text NOT NULL,           -- PEM; empty for the system's authorities
    CHECK (deleted_at IS NULL OR status = 'disabled')
);

CREATE TABLE channel_groups (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    carrier network NOT NULL,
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
    paused_by_tenant boolean NOT NULL DEFAULT false,  -- then it may enable it again itself
    CONSTRAINT applications_name_key UNIQUE (tenant_id, name),
    CHECK (length(padding || extension) <= 21 AND (padding = '' OR extension <> ''))
);
-- No two customers write the same Src_Id.
CREATE UNIQUE INDEX applications_extension_key ON applications ((padding || extension)) WHERE extension <> '';

CREATE TABLE application_groups (
    application_id integer NOT NULL REFERENCES applications,
    carrier network NOT NULL,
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
    own_credentials boolean NOT NULL DEFAULT true,  -- its tenant may issue keys itself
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
    deleted_at timestamptz CHECK (deleted_at IS NULL OR status = 'disabled'),
    review_note text NOT NULL DEFAULT '',  -- why it was last rejected, for its tenant
    purpose text NOT NULL DEFAULT '',
    material jsonb NOT NULL DEFAULT '{}',
    version integer NOT NULL DEFAULT 1,  -- of what a carrier is told
    approved_at timestamptz,        -- when that was last approved; null if it never was
    UNIQUE (id, application_id)
);
CREATE UNIQUE INDEX signatures_name_key ON signatures (application_id, name) WHERE deleted_at IS NULL;
CREATE INDEX signatures_by_application ON signatures (application_id);

-- Every extension ever given out. None goes to a second holder, so a late reply cannot reach a stranger.
CREATE TABLE extensions (
    code digits COLLATE "C" NOT NULL CHECK (code <> ''),
    application_id integer NOT NULL REFERENCES applications,
    signature_id integer REFERENCES signatures  -- null for the application's own
);
CREATE UNIQUE INDEX application_extensions ON extensions (code) WHERE signature_id IS NULL;
CREATE UNIQUE INDEX signature_extensions ON extensions (application_id, code) WHERE signature_id IS NOT NULL;

CREATE TABLE templates (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL,
    signature_id integer NOT NULL,  -- the one with which the content begins
    name text NOT NULL,
    status verdict NOT NULL,
    content text NOT NULL,
    message_class message_class,    -- null for the application's
    created_at timestamptz NOT NULL DEFAULT now(),
    changed_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz CHECK (deleted_at IS NULL OR status = 'disabled'),
    review_note text NOT NULL DEFAULT '',
    consent_note text NOT NULL DEFAULT '',  -- how the recipients of a marketing text agreed to it
    consent_file_id integer REFERENCES files,
    FOREIGN KEY (signature_id, application_id) REFERENCES signatures (id, application_id)
);
CREATE UNIQUE INDEX templates_name_key ON templates (application_id, name) WHERE deleted_at IS NULL;
CREATE INDEX templates_by_signature ON templates (signature_id);

CREATE TABLE sensitive_words (
    word text PRIMARY KEY CHECK (word <> ''),  -- in lower case
    created_at timestamptz NOT NULL DEFAULT now(),
    id bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    active boolean NOT NULL DEFAULT true
);

-- Lists of millions are read a shard at a time, each entry as a number with a 22-bit tag.
CREATE FUNCTION list_shard(number bigint) RETURNS integer IMMUTABLE RETURN number % 1021;
CREATE FUNCTION list_entry(number bigint, tag integer) RETURNS bytea IMMUTABLE RETURN int8send(number << 22 | tag);

CREATE TABLE blocked_numbers (
    number bigint NOT NULL CHECK (number BETWEEN 10000000000 AND 1999999999999),
    created_at timestamptz NOT NULL DEFAULT now(),
    application_id integer REFERENCES applications,  -- null for the whole platform
    active boolean NOT NULL DEFAULT true,  -- not a `switch`: every reload reads it from the index, millions of times
    reason text NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY
);
CREATE UNIQUE INDEX blocked_numbers_by_shard
    ON blocked_numbers (list_shard(number), number, coalesce(application_id, 0)) INCLUDE (application_id, active);
-- For the portal's two lists, newest first. An import only appends to these.
CREATE UNIQUE INDEX blocked_numbers_of_platform ON blocked_numbers (id) WHERE application_id IS NULL;
CREATE UNIQUE INDEX blocked_numbers_of_applications ON blocked_numbers (id) WHERE application_id IS NOT NULL;
CREATE INDEX blocked_numbers_by_application ON blocked_numbers (application_id, id) WHERE application_id IS NOT NULL;
CREATE INDEX blocked_numbers_disabled ON blocked_numbers (id) WHERE NOT active;
CREATE INDEX blocked_numbers_by_reason
    ON blocked_numbers (reason COLLATE "C", coalesce(application_id, 0), id) WHERE reason <> '';

-- Numbers that have left the carrier which their prefix names.
CREATE TABLE ported_numbers (
    number bigint NOT NULL CHECK (number BETWEEN 10000000000 AND 1999999999999),
    carrier carrier NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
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
    email text,                     -- in lower case
    mobile text,
    failures integer NOT NULL DEFAULT 0,  -- wrong passwords in a row
    locked_until timestamptz,
    last_login_at timestamptz,
    deleted_at timestamptz,         -- the name stays taken, so that the audit log is never ambiguous
    grants text[] NOT NULL DEFAULT '{}'  -- what a tenant_user may do
        CHECK (grants <@ '{messages,export,send,browse,content,integrate,finance}'
               AND (grants = '{}' OR role = 'tenant_user')),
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
    request jsonb,                  -- at a portal: its method, path, status, ip and user_agent
    detail jsonb NOT NULL,
    tenant_id integer               -- the actor's, whose own log shows the row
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

CREATE FUNCTION watch_configuration(name text, part text, piece text DEFAULT '0') RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    event text;
    tables text;
BEGIN
    FOR event, tables IN VALUES
        ('insert', 'REFERENCING NEW TABLE new_rows'), ('update', 'REFERENCING NEW TABLE new_rows OLD TABLE old_rows'),
        ('delete', 'REFERENCING OLD TABLE old_rows'), ('truncate', '')
    LOOP
        EXECUTE format('CREATE TRIGGER %I AFTER %s ON %I %s EXECUTE FUNCTION stamp_configuration(%L, %L)',
                       concat_ws('_', 'stamp', part, event), event, name, tables, part, piece);
    END LOOP;
END $$;

SELECT watch_configuration(name, part, piece) FROM (VALUES
    ('tenants', 'applications', '0'), ('applications', 'applications', '0'),
    ('application_groups', 'applications', '0'), ('channel_groups', 'applications', '0'),
    ('group_members', 'applications', '0'), ('channels', 'channels', '0'),
    ('signatures', 'content', 'application_id'), ('templates', 'content', 'application_id'),
    ('sensitive_words', 'words', '0'), ('blocked_numbers', 'blocked', 'list_shard(number)'),
    ('ported_numbers', 'ported', 'list_shard(number)'), ('carrier_prefixes', 'prefixes', '0'),
    ('segments', 'segments', '0'), ('switches', 'switches', '0'), ('http_settings', 'applications', '0'),
    ('http_credentials', 'credentials', '0')
) watched (name, part, piece);


-- Portals --------------------------------------------------------------------------------------------------------

CREATE INDEX audit_log_by_time ON audit_log USING brin (at);
CREATE INDEX system_log_by_time ON system_log USING brin (at);
CREATE INDEX system_log_by_channel ON system_log (channel_id, id) WHERE channel_id IS NOT NULL;

-- A browser's login, or a script's token. Only the SHA-256 of its secret is kept.
CREATE TABLE sessions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    user_id integer NOT NULL REFERENCES users,
    kind text NOT NULL CHECK (kind IN ('browser', 'token')),
    label text NOT NULL,
    csrf text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    active_at timestamptz NOT NULL DEFAULT now(),
    password_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    locked boolean NOT NULL DEFAULT false,
    failures integer NOT NULL DEFAULT 0  -- wrong passwords in a row; enough of them end the session
);
CREATE INDEX sessions_by_user ON sessions (user_id);

CREATE UNLOGGED TABLE captchas (
    id text PRIMARY KEY,
    answer text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- What a request under an idempotency key answered, so that its repeat changes nothing.
CREATE TABLE operations (
    user_id integer NOT NULL REFERENCES users,
    key text NOT NULL,
    fingerprint bytea NOT NULL,
    answer sealed NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (user_id, key)
);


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
    source text NOT NULL,           -- cmpp, api, client (a task), notification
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
    client_id text,                 -- an HTTP customer's own name for it
    parent_id bigint,               -- its task or its notification
    link_id integer,                -- the approved link that its text contains
    origin text                     -- the network address from which it was submitted
) PARTITION BY RANGE (id);
CREATE INDEX messages_by_address ON messages (address COLLATE "C");
CREATE INDEX messages_by_parent ON messages (parent_id, id) WHERE parent_id IS NOT NULL;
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
    kind text NOT NULL,             -- moved, parked, requeued, approved, deferred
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
    error text,                     -- why a webhook gave no HTTP status, which is otherwise the result
    application_id integer          -- for its webhook history, where a test event has no message to go by
) PARTITION BY RANGE (subject_id);
CREATE INDEX delivery_attempts_by_subject ON delivery_attempts (subject_id);
CREATE INDEX webhook_attempts ON delivery_attempts (application_id, subject_id) WHERE transport <> 'cmpp';
CREATE INDEX webhook_failures ON delivery_attempts (application_id, subject_id)
    WHERE transport <> 'cmpp' AND kind <> 'confirmed';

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
        -- A day's facts are all alike, so they are analysed each time they double, not at every tenth more.
        EXECUTE format('CREATE TABLE %I (LIKE %I) WITH (autovacuum_analyze_scale_factor = 1)', child, parent);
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
    step text NOT NULL,             -- review, scheduled, waiting, sending, doubt, sent, parked
    status text NOT NULL,           -- pending_audit, scheduled, queued, submitted, unknown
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
    action text NOT NULL CHECK (action IN (
        'cancel', 'requeue', 'approve', 'reject', 'resume', 'correct_to_delivered', 'correct_to_undelivered', 'news'
    )),
    reason text NOT NULL,
    news jsonb                      -- what a carrier told a node that no longer owns the message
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
    content bytea NOT NULL,
    origin text                     -- the network address from which it came
) WITH (vacuum_truncate = off);
CREATE INDEX customer_parts_by_whole ON customer_parts (application_id, (addresses[1]));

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
    node smallint NOT NULL DEFAULT 0,  -- its lease, which holds while that node has a way to the customer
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


-- Uplinks --------------------------------------------------------------------------------------------------------

-- What handsets wrote, joined and matched.
CREATE TABLE uplinks (
    id bigint PRIMARY KEY,          -- that of the first packet to arrive
    carrier_id bigint NOT NULL,
    channel_id integer NOT NULL,
    address text NOT NULL,
    dest_id text NOT NULL,          -- the number that was written to
    service_id text NOT NULL,
    fmt smallint NOT NULL,
    udhi boolean NOT NULL,          -- the content still opens with a UDH, which could not be read
    content bytea NOT NULL,
    text text,                      -- null if the content will not decode
    parts smallint NOT NULL,
    missing smallint NOT NULL,      -- parts that never came
    fault text,                     -- in words, why it is not whole or not text
    status text NOT NULL CHECK (status IN ('matched', 'claimed', 'ambiguous', 'unmatched')),
    candidates integer[] NOT NULL,  -- the applications that an ambiguous one may be meant for
    hints bigint[] NOT NULL,        -- recent messages to the handset, for whoever decides
    tenant_id integer,
    application_id integer,
    message_id bigint,              -- the message that it seems to answer
    customer_src_id text,           -- the number and the service as the application knows them
    customer_service_id text,
    msg_ids bigint[],               -- of its DELIVER packets; null if it was never owed over CMPP
    CHECK ((application_id IS NOT NULL) = (status IN ('matched', 'claimed')))
);
CREATE INDEX uplinks_by_application ON uplinks (application_id, id);
CREATE INDEX uplinks_by_address ON uplinks (address, id);
CREATE INDEX uplinks_unclaimed ON uplinks (id) WHERE application_id IS NULL;

-- Rows of uplink_parts that wait for the rest of their long message.
CREATE TABLE uplink_fragments (
    LIKE uplink_parts INCLUDING INDEXES,
    whole uuid NOT NULL             -- a hash of what the parts of one message share
);
CREATE INDEX uplink_fragments_by_whole ON uplink_fragments (whole);

-- A hash of each recent packet, by which a carrier's repeat is known.
CREATE TABLE uplink_fingerprints (
    fingerprint uuid PRIMARY KEY,
    id bigint NOT NULL
);
CREATE INDEX uplink_fingerprints_by_id ON uplink_fingerprints (id);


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
    id bigint NOT NULL,             -- rises in the order of the commits, whichever node makes them
    message_ids bigint[] NOT NULL,
    PRIMARY KEY (application_id, is_test, id)
);
CREATE INDEX receipt_feed_by_age ON receipt_feed (id);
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
    credit bigint NOT NULL DEFAULT 0,
    low_balance bigint CHECK (low_balance >= 0)  -- warn below this; null to go by the spending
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

CREATE TYPE task_step AS (
    task_id bigint, carrier text, tenant_id integer, start integer, count integer, quoted bigint, frozen bigint,
    next_at float8, rests_until bigint
);
CREATE TYPE task_progress AS (
    task_id bigint, carrier text, waiting integer, awaiting integer, delivered integer, failed integer,
    unreported integer, canceled integer, spent bigint
);

-- For a statement that rides with a batch and finds that it was decided on stale figures.
CREATE FUNCTION stale(what text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE '% has changed', what USING ERRCODE = 'SE001';
END $$;

-- Writes a batch, or a piece of a large one, and returns the spendable balance of each tenant in it. SE001 means that
-- it was decided on stale figures. A statement costs time even over an empty array, so a null array skips its own.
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
    new_test_messages test_messages[], task_steps task_step[], task_changes task_progress[]
) RETURNS TABLE (tenant integer, spendable bigint) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    item record;
BEGIN
    IF (batch).node IS NOT NULL THEN INSERT INTO batches SELECT (batch).*; END IF;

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
        -- No queue is joined to an array: once vacuumed while empty, it would be read whole for each element.
        INSERT INTO outbox SELECT * FROM unnest(changed)
        ON CONFLICT (message_id) DO UPDATE SET
            step = excluded.step, status = excluded.status, channel_id = excluded.channel_id, due_at = excluded.due_at,
            money = excluded.money, attempt = excluded.attempt, unanswered = excluded.unanswered,
            undelivered = excluded.undelivered, doubted = excluded.doubted, doubted_parts = excluded.doubted_parts,
            tried = excluded.tried, stat = excluded.stat, reason = excluded.reason;
    END IF;
    IF closed IS NOT NULL THEN DELETE FROM outbox WHERE message_id = ANY (closed); END IF;

    IF new_deliveries IS NOT NULL THEN INSERT INTO deliveries SELECT * FROM unnest(new_deliveries); END IF;
    IF new_delivery_attempts IS NOT NULL THEN
        INSERT INTO delivery_attempts SELECT * FROM unnest(new_delivery_attempts);
    END IF;
    IF delayed_deliveries IS NOT NULL THEN
        FOR item IN SELECT * FROM unnest(delayed_deliveries) LOOP
            UPDATE deliveries SET tries = item.tries, due_at = item.due_at
            WHERE (application_id, transport, id) = (item.application_id, item.transport, item.id);
        END LOOP;
    END IF;
    IF done_deliveries IS NOT NULL THEN
        DELETE FROM deliveries WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM deliveries WHERE (application_id, transport, id) = (c.application_id, c.transport, c.id))
            FROM unnest(done_deliveries) c
        ));
    END IF;

    IF new_strays IS NOT NULL THEN INSERT INTO stray_receipts SELECT * FROM unnest(new_strays); END IF;
    IF delayed_strays IS NOT NULL THEN
        FOR item IN SELECT * FROM unnest(delayed_strays) LOOP
            UPDATE stray_receipts SET due_at = item.due_at WHERE id = item.id;
        END LOOP;
    END IF;
    IF done_strays IS NOT NULL THEN DELETE FROM stray_receipts WHERE id = ANY (done_strays); END IF;
    IF doubted_addresses IS NOT NULL THEN
        UPDATE stray_receipts SET due_at = 0 WHERE address = ANY (doubted_addresses);
    END IF;

    IF done_inbox IS NOT NULL THEN DELETE FROM inbox WHERE id = ANY (done_inbox); END IF;
    IF new_parts IS NOT NULL THEN INSERT INTO customer_parts SELECT * FROM unnest(new_parts); END IF;
    IF done_parts IS NOT NULL THEN DELETE FROM customer_parts WHERE id = ANY (done_parts); END IF;
    IF new_uplink_parts IS NOT NULL THEN INSERT INTO uplink_parts SELECT * FROM unnest(new_uplink_parts); END IF;

    IF new_nonces IS NOT NULL THEN INSERT INTO api_nonces SELECT * FROM unnest(new_nonces); END IF;
    IF new_requests IS NOT NULL THEN INSERT INTO api_requests SELECT * FROM unnest(new_requests); END IF;
    IF new_client_ids IS NOT NULL THEN INSERT INTO api_client_ids SELECT * FROM unnest(new_client_ids); END IF;
    IF new_feed IS NOT NULL THEN
        -- Real messages' feeds take turns by their tenant's account.
        PERFORM pg_advisory_xact_lock(5, f.application_id) FROM unnest(new_feed) f WHERE f.is_test ORDER BY f.application_id;
        INSERT INTO receipt_feed
        SELECT f.application_id, f.is_test, greatest(f.id, (
            SELECT max(r.id) + 1 FROM receipt_feed r WHERE (r.application_id, r.is_test) = (f.application_id, f.is_test)
        )), f.message_ids FROM unnest(new_feed) f;
    END IF;
    IF new_test_messages IS NOT NULL THEN INSERT INTO test_messages SELECT * FROM unnest(new_test_messages); END IF;
    IF task_steps IS NOT NULL OR task_changes IS NOT NULL THEN PERFORM advance_tasks(task_steps, task_changes); END IF;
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
    link_id integer NOT NULL DEFAULT 0,  -- 0 for none
    PRIMARY KEY (span, start, application_id, signature_id, channel_id, link_id)
) WITH (fillfactor = 80);

-- Money by the day on which it moved.
CREATE TABLE money_days (
    day integer NOT NULL,
    tenant_id integer NOT NULL,
    message_day integer NOT NULL,
    charged bigint NOT NULL,
    refunded bigint NOT NULL,
    released bigint NOT NULL,
    application_id integer NOT NULL,
    charged_units bigint NOT NULL,
    refunded_units bigint NOT NULL,
    PRIMARY KEY (day, application_id, message_day)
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
