-- Notifications --------------------------------------------------------------------------------------------------
-- A notification is a plan of ways to reach one person. Each way that is tried is an ordinary message, its child.

CREATE TABLE notification_settings (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL UNIQUE REFERENCES applications,
    email_price bigint NOT NULL,
    push_price bigint NOT NULL,
    inapp_price bigint NOT NULL,
    webhook_price bigint NOT NULL,
    wecom_price bigint NOT NULL,
    cost_weight integer NOT NULL,
    delivery_weight integer NOT NULL,
    health_weight integer NOT NULL,
    activity_weight integer NOT NULL,
    silent_days integer NOT NULL,
    fallback_seconds integer NOT NULL,
    per_minute integer NOT NULL,
    marketing_per_day integer NOT NULL,
    may_hurry boolean NOT NULL
);

-- The columns are the latest edit, and `status` says how far that has got. What is sent is `live`.
CREATE TABLE notification_templates (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    application_id integer NOT NULL REFERENCES applications,
    name text NOT NULL,
    business_type text NOT NULL,
    message_class message_class,    -- null for the application's
    strategy text NOT NULL,
    media text[] NOT NULL,
    parameters jsonb NOT NULL,
    contents jsonb NOT NULL,
    content text NOT NULL,          -- all of it in words, which its review keeps
    status text NOT NULL CHECK (status IN ('draft', 'pending', 'rejected', 'approved', 'published', 'retired')),
    live jsonb,                     -- the edit that was last published; null before that, and once it is retired
    review_note text NOT NULL DEFAULT '',
    changed_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT notification_templates_name_key UNIQUE (application_id, name)
);
SELECT watch_configuration(name, 'notifications', 'application_id')
FROM unnest('{notification_settings,notification_templates}'::text[]) name;
CREATE TRIGGER review_changed AFTER UPDATE ON notification_templates FOR EACH ROW
    WHEN ((OLD.status = 'pending') <> (NEW.status = 'pending')) EXECUTE FUNCTION follow_review('notification');

-- The people whom a tenant writes to.
CREATE TABLE recipients (
    id bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    tenant_id integer NOT NULL REFERENCES tenants,
    key text COLLATE "C" NOT NULL,  -- the tenant's own name for the person
    name text NOT NULL,
    mobile text,
    email text,
    wecom text,
    webhook_url text,
    push_tokens text[] NOT NULL,    -- the newest first
    preferred text[] NOT NULL,      -- media
    muted text[] NOT NULL,
    active_at timestamptz,          -- when they last used the tenant's app
    PRIMARY KEY (tenant_id, key)
);
CREATE INDEX recipients_by_tenant ON recipients (tenant_id, id);
CREATE INDEX recipients_by_mobile ON recipients (mobile) WHERE mobile IS NOT NULL;
CREATE INDEX recipients_by_email ON recipients (email) WHERE email IS NOT NULL;

CREATE TABLE notifications (
    id bigint PRIMARY KEY,
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    template_id integer NOT NULL,
    trace_id text COLLATE "C" NOT NULL,
    business_type text NOT NULL,
    business_no text COLLATE "C",
    recipient text COLLATE "C" NOT NULL,  -- the directory's key, or else the first address
    is_listed boolean NOT NULL,     -- it is that key
    mobile text COLLATE "C",        -- the person's at the time, to search by, unless `recipient` is that
    email text COLLATE "C",         -- likewise
    message_class text NOT NULL,
    strategy text NOT NULL,         -- specified, priority, dynamic
    priority boolean NOT NULL,
    send_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    origin text,
    is_test boolean NOT NULL,
    ways jsonb NOT NULL,            -- each with its medium, address, content and scores, the best first
    left_out jsonb NOT NULL,        -- why each other candidate medium is no way
    status text NOT NULL,           -- sending, delivered, accepted, failed, expired, canceled, rejected, dead
    remaining smallint[] NOT NULL,  -- places in `ways` that are still to be tried
    dead smallint[] NOT NULL,       -- and those whose retries ran out
    tries jsonb NOT NULL,           -- each child, with its way and those passed over for being down
    endings smallint NOT NULL,      -- how often it has ended: a bounce or a replay opens it again
    medium text,                    -- of its last child
    stat text,
    done_at bigint
) WITH (fillfactor = 80);
CREATE INDEX notifications_by_tenant ON notifications (tenant_id, id);
CREATE INDEX notifications_by_trace ON notifications (trace_id);
CREATE INDEX notifications_by_business_no ON notifications (business_no) WHERE business_no IS NOT NULL;
CREATE INDEX notifications_by_recipient ON notifications (recipient);
CREATE INDEX notifications_by_mobile ON notifications (mobile) WHERE mobile IS NOT NULL;
CREATE INDEX notifications_by_email ON notifications (email) WHERE email IS NOT NULL;
CREATE INDEX notifications_dead ON notifications (id) WHERE status = 'dead';

-- Open work: a child has ended, in the commit that wrote this row, and its notification must go on or end.
CREATE TABLE notification_steps (
    id bigint PRIMARY KEY DEFAULT new_id(),
    notification_id bigint NOT NULL,
    ending jsonb                    -- null for a replay
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
CREATE INDEX notification_steps_in_order ON notification_steps (notification_id, id);

-- Children that have ended, by the day of their notification.
CREATE TABLE notification_figures (
    day integer NOT NULL,
    application_id integer NOT NULL,
    template_id integer NOT NULL,
    business_type text NOT NULL,
    medium text NOT NULL,
    channel_id integer NOT NULL,    -- 0 if it had none
    outcome text NOT NULL,          -- delivered, accepted, failed, expired, canceled, refused, dead
    messages bigint NOT NULL,
    retries bigint NOT NULL,
    spent bigint NOT NULL,
    PRIMARY KEY (day, application_id, template_id, business_type, medium, channel_id, outcome)
) WITH (fillfactor = 50);
