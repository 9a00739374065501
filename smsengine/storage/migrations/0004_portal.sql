-- Portals --------------------------------------------------------------------------------------------------------

ALTER TABLE users
    ADD email text,                 -- in lower case
    ADD mobile text,
    ADD failures integer NOT NULL DEFAULT 0,  -- wrong passwords in a row
    ADD locked_until timestamptz,
    ADD last_login_at timestamptz,
    ADD deleted_at timestamptz;     -- the name stays taken, so that the audit log is never ambiguous

-- For a change made through a portal: the request's method, path, status, ip and user_agent.
ALTER TABLE audit_log ADD request jsonb;
CREATE INDEX audit_log_by_time ON audit_log USING brin (at);
CREATE INDEX system_log_by_time ON system_log USING brin (at);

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
