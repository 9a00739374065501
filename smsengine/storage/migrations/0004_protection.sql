-- Recipient protection and risk rules ----------------------------------------------------------------------------

CREATE DOMAIN time_of_day AS text CHECK (VALUE ~ '^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$');  -- in Beijing

-- With neither id it is the platform's, and with both an application's. A null leaves the value to the level above.
CREATE TABLE protection_settings (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id integer REFERENCES tenants,
    application_id integer REFERENCES applications CHECK (application_id IS NULL OR tenant_id IS NOT NULL),
    otp_per_minute integer,         -- 0 for no cap
    otp_per_day integer,
    marketing_per_day integer,
    marketing_from time_of_day,
    marketing_until time_of_day,
    opt_out_line boolean,
    opt_out_words text[],           -- the platform's only
    test_numbers text[] NOT NULL,
    CHECK ((marketing_from IS NULL) = (marketing_until IS NULL))
);
CREATE UNIQUE INDEX protection_settings_scope_key
    ON protection_settings (coalesce(tenant_id, 0), coalesce(application_id, 0));
SELECT watch_configuration('protection_settings', 'protection');

-- A sender as a recipient knows it: by name, whichever application uses it and however often it is made again.
CREATE TABLE brands (
    id integer GENERATED ALWAYS AS IDENTITY (MAXVALUE 4194303) PRIMARY KEY,  -- 22 bits: see list_entry
    tenant_id integer NOT NULL REFERENCES tenants,
    signature text NOT NULL,
    UNIQUE (tenant_id, signature)
);

-- Replies come in streams, so nodes do not reload this list: they follow `change`, which rises in order of commit.
CREATE SEQUENCE opt_out_changes;
CREATE TABLE opt_outs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    number bigint NOT NULL CHECK (number BETWEEN 10000000000 AND 1999999999999),
    change bigint NOT NULL UNIQUE DEFAULT nextval('opt_out_changes'),
    uplink_id bigint,               -- the reply; null if an operator added it
    created_at timestamptz NOT NULL DEFAULT now(),
    removed_at timestamptz,
    brand_id integer NOT NULL REFERENCES brands,
    tenant_id integer NOT NULL,
    is_shown boolean NOT NULL       -- to the tenant: not if the reply may be meant for another, and it never wrote there
);
CREATE UNIQUE INDEX opt_outs_by_shard ON opt_outs (list_shard(number), number, brand_id) WHERE removed_at IS NULL;
CREATE INDEX opt_outs_removed ON opt_outs (number) WHERE removed_at IS NOT NULL;
CREATE INDEX opt_outs_by_tenant ON opt_outs (tenant_id, id);

-- Of the active rules of one kind that cover an application, the lowest `priority` holds, and then the narrowest.
CREATE TABLE risk_rules (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('most_numbers', 'repeated_share', 'invalid_share', 'blocked_share',
                                       'off_hours_marketing', 'task_frequency', 'odd_variables')),
    tenant_id integer REFERENCES tenants,
    application_id integer REFERENCES applications CHECK (application_id IS NULL OR tenant_id IS NOT NULL),
    status switch NOT NULL DEFAULT 'active',
    threshold float8 NOT NULL CHECK (threshold >= 0),
    action text NOT NULL CHECK (action IN ('reject', 'manual_audit', 'warn_only')),
    priority integer NOT NULL DEFAULT 100,
    minutes integer NOT NULL DEFAULT 10,            -- of task_frequency
    work_from time_of_day NOT NULL DEFAULT '08:00', -- of off_hours_marketing
    work_until time_of_day NOT NULL DEFAULT '21:00',
    longest integer NOT NULL DEFAULT 60,            -- of odd_variables
    every_door boolean NOT NULL DEFAULT false,
    only_tightens boolean NOT NULL DEFAULT false    -- a tenant's own: it lowers the threshold of the rule that holds
);
CREATE UNIQUE INDEX risk_rules_kind_key ON risk_rules (kind, coalesce(tenant_id, 0), coalesce(application_id, 0));
INSERT INTO risk_rules (kind, threshold, action) VALUES
    ('most_numbers', 10000, 'reject'), ('repeated_share', 30, 'manual_audit'), ('invalid_share', 10, 'manual_audit'),
    ('blocked_share', 5, 'manual_audit'), ('off_hours_marketing', 5000, 'manual_audit'),
    ('task_frequency', 10, 'reject'), ('odd_variables', 0, 'manual_audit');
SELECT watch_configuration('risk_rules', 'protection');

-- It copies the rule, which may change or go. A task has a row for each rule; single messages share one a minute.
CREATE TABLE risk_hits (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    task_id bigint,
    message_id bigint CHECK ((task_id IS NULL) <> (message_id IS NULL)),  -- the minute's first
    threshold float8 NOT NULL,
    actual float8 NOT NULL,         -- for single messages, how many
    rule_id integer NOT NULL,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    minutes integer NOT NULL,
    kind text NOT NULL,
    action text NOT NULL,
    UNIQUE (task_id, rule_id)
);
CREATE UNIQUE INDEX risk_hits_of_messages ON risk_hits (rule_id, application_id, action, (id_millis(message_id) / 60000))
    WHERE message_id IS NOT NULL;
CREATE INDEX risk_hits_by_tenant ON risk_hits (tenant_id, id);
CREATE INDEX risk_hits_by_time ON risk_hits USING brin (at);

-- The tasks that were let in during the last day, for the rule on their frequency.
CREATE TABLE judged_tasks (
    task_id bigint PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    tenant_id integer NOT NULL,
    application_id integer NOT NULL
);
CREATE INDEX judged_tasks_by_tenant ON judged_tasks (tenant_id, at);
