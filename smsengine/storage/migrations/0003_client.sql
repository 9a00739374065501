-- The client portal ----------------------------------------------------------------------------------------------

CREATE INDEX audit_log_by_tenant ON audit_log (tenant_id, id) WHERE tenant_id IS NOT NULL;
CREATE INDEX system_log_by_application ON system_log (application_id, id) WHERE application_id IS NOT NULL;
CREATE INDEX uplinks_by_tenant ON uplinks (tenant_id, id) WHERE tenant_id IS NOT NULL;

-- What a tenant has asked an operator for: a new application, or looser settings for one. A row is never edited:
-- asking again withdraws it and adds another, so a decision is always on what the reviewer saw.
CREATE TABLE change_requests (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id integer NOT NULL REFERENCES tenants,
    application_id integer REFERENCES applications,  -- for a new one, null until it is approved
    is_new boolean NOT NULL,
    name text NOT NULL,             -- the application's, at the time
    wanted jsonb NOT NULL,          -- each setting's [value at the time, value asked for]
    reason text NOT NULL,
    asked_by text NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT now(),
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'approved', 'rejected', 'withdrawn')),
    decided_at timestamptz CHECK ((decided_at IS NULL) = (status = 'pending')),
    reviewer text,
    note text NOT NULL DEFAULT ''   -- the tenant sees it
);
CREATE UNIQUE INDEX change_requests_pending ON change_requests (application_id) WHERE status = 'pending';
CREATE INDEX change_requests_by_tenant ON change_requests (tenant_id, id);

-- Each application's latest requests to the HTTP API, for its developers. Under load they are a sample.
CREATE TABLE api_calls (
    id bigint GENERATED ALWAYS AS IDENTITY,
    application_id integer NOT NULL,
    at bigint NOT NULL,
    key text NOT NULL,
    method text NOT NULL,
    path text NOT NULL,
    peer text NOT NULL,
    status smallint NOT NULL,
    millis integer NOT NULL,
    code text,                      -- a refusal's, with its words
    detail text,
    message_id bigint,
    failed boolean NOT NULL GENERATED ALWAYS AS (status >= 400) STORED,
    PRIMARY KEY (application_id, failed, id)
);

CREATE INDEX money_days_by_tenant ON money_days (tenant_id, day);

-- Unless it is set, the threshold is what three days cost at the pace of the last seven.
CREATE VIEW balances AS
    SELECT a.*, b.*, b.available <= 0 OR b.available < b.threshold AS is_low
    FROM accounts a, LATERAL (
        SELECT a.cash + a.credit - a.frozen AS available, coalesce(a.low_balance, (
            SELECT greatest(sum(charged - refunded) * 3 / 7, 0)::bigint FROM money_days
            WHERE tenant_id = a.tenant_id AND day = ANY (ARRAY(SELECT day_of(now_millis()) - generate_series(0, 6)))
        )) AS threshold OFFSET 0
    ) b;
