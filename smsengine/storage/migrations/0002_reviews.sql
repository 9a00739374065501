-- Files ----------------------------------------------------------------------------------------------------------

CREATE FUNCTION has_room(tenant integer, bytes bigint) RETURNS boolean STABLE RETURN (
    SELECT coalesce(sum(size), 0) + bytes <= (SELECT storage_mb::bigint << 20 FROM tenants WHERE id = tenant) FROM files
    WHERE tenant_id = tenant AND key IS NOT NULL AND (expires_at IS NULL OR expires_at > now())
);

-- The tenant's other new files wait until this transaction ends, and then count what it has added.
CREATE FUNCTION claim_room(tenant integer, bytes bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('files'), tenant);
    RETURN has_room(tenant, bytes);
END $$;


-- Reviews --------------------------------------------------------------------------------------------------------

-- One version of one thing, put before a reviewer. Changing the thing withdraws its review and opens another, so a
-- decision, which names a review, is always on what the reviewer saw.
CREATE TABLE reviews (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,             -- certification, signature, template, messages, link, task, change, notification
    subject_id bigint NOT NULL,     -- for a certification its tenant, and for messages the first of them
    tenant_id integer NOT NULL,
    application_id integer,
    subject text NOT NULL,          -- its name at the time
    content text NOT NULL DEFAULT '',  -- and its text
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'approved', 'rejected', 'withdrawn', 'expired')),
    submitted_at timestamptz NOT NULL DEFAULT now(),
    decided_at timestamptz CHECK ((decided_at IS NULL) = (status = 'pending')),
    reviewer text,
    note text NOT NULL DEFAULT ''   -- the tenant sees it
);
CREATE UNIQUE INDEX reviews_pending ON reviews (kind, subject_id) WHERE status = 'pending';
CREATE INDEX reviews_by_subject ON reviews (kind, subject_id, id);
CREATE INDEX reviews_by_status ON reviews (kind, status, id);
CREATE INDEX reviews_by_tenant ON reviews (tenant_id, id);

-- Whichever door makes a row pending, it enters the queue. The argument is the review's kind.
CREATE FUNCTION follow_review() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE reviews SET status = 'withdrawn', decided_at = now()
    WHERE kind = TG_ARGV[0] AND subject_id = NEW.id AND status = 'pending';
    IF NEW.status = 'pending' THEN
        INSERT INTO reviews (kind, subject_id, tenant_id, application_id, subject, content)
        SELECT TG_ARGV[0], NEW.id, tenant_id, id, NEW.name, coalesce(to_jsonb(NEW) ->> 'content', '')
        FROM applications WHERE id = NEW.application_id;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER review_new AFTER INSERT ON signatures FOR EACH ROW
    WHEN (NEW.status = 'pending') EXECUTE FUNCTION follow_review('signature');
CREATE TRIGGER review_changed AFTER UPDATE ON signatures FOR EACH ROW
    WHEN ('pending' IN (OLD.status, NEW.status) AND OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION follow_review('signature');
CREATE TRIGGER review_new AFTER INSERT ON templates FOR EACH ROW
    WHEN (NEW.status = 'pending') EXECUTE FUNCTION follow_review('template');
CREATE TRIGGER review_changed AFTER UPDATE ON templates FOR EACH ROW
    WHEN ('pending' IN (OLD.status, NEW.status) AND OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION follow_review('template');

-- What a tenant handed in for certification. Each submission is a row, and none is changed.
CREATE TABLE certifications (
    review_id bigint PRIMARY KEY REFERENCES reviews,
    company text NOT NULL,
    credit_code text NOT NULL,      -- the unified social credit code, in capitals
    legal_representative text NOT NULL,
    province text NOT NULL,
    city text NOT NULL,
    address text NOT NULL,
    licence_file_id integer NOT NULL REFERENCES files,
    bank_name text NOT NULL,
    bank_account text NOT NULL,
    bank_file_id integer REFERENCES files,
    contact_name text NOT NULL,
    contact_mobile text NOT NULL,
    contact_email text NOT NULL
);
CREATE INDEX certifications_by_code ON certifications (credit_code);

-- Held messages that are reviewed as one: the same text, from one application, within one window.
CREATE TABLE review_groups (
    review_id bigint PRIMARY KEY REFERENCES reviews ON DELETE CASCADE,
    application_id integer NOT NULL,
    digest bytea NOT NULL,          -- SHA-256 of the normalised text
    joins_until bigint NOT NULL,
    due_at bigint,                  -- when its last member expires; 0 once decided; null when no member is left
    messages integer NOT NULL,
    units bigint NOT NULL,
    amount bigint NOT NULL,
    class text NOT NULL,
    cause text NOT NULL CHECK (cause IN ('no_template', 'odd_variables')),
    samples bigint[] NOT NULL       -- its first few messages
) WITH (fillfactor = 80);
CREATE INDEX review_groups_by_text ON review_groups (application_id, digest, joins_until) WHERE due_at IS NOT NULL;
CREATE INDEX review_groups_due ON review_groups (due_at) WHERE due_at IS NOT NULL;

-- The messages that one commit added to a group, until the decision has been passed on to them.
CREATE TABLE review_members (
    review_id bigint NOT NULL REFERENCES review_groups ON DELETE CASCADE,
    first_id bigint NOT NULL,
    message_ids bigint[] NOT NULL,
    PRIMARY KEY (review_id, first_id)
);
ALTER TABLE review_members ALTER message_ids SET STORAGE EXTERNAL;

CREATE TYPE held_text AS (
    tenant_id integer, application_id integer, digest bytea, content text, class text, cause text, expires_at bigint,
    units bigint, amount bigint, message_ids bigint[]
);

-- Part of the journal's commit. It never waits for a reviewer: a group that is being decided takes no more members.
CREATE FUNCTION hold_for_review(texts held_text[], at bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held held_text;
    joined bigint;
BEGIN
    FOREACH held IN ARRAY texts LOOP
        SELECT review_id INTO joined FROM review_groups
        WHERE application_id = held.application_id AND digest = held.digest AND joins_until > at AND due_at > 0
        ORDER BY joins_until DESC LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            UPDATE review_groups SET
                due_at = greatest(due_at, held.expires_at), messages = messages + cardinality(held.message_ids),
                units = units + held.units, amount = amount + held.amount,
                samples = (samples || held.message_ids[:10])[:10]
            WHERE review_id = joined;
        ELSE
            INSERT INTO reviews (kind, subject_id, tenant_id, application_id, subject, content)
            VALUES ('messages', held.message_ids[1], held.tenant_id, held.application_id,
                    coalesce(substring(held.content FROM '^【[^】]*】'), ''), held.content)
            RETURNING id INTO joined;
            INSERT INTO review_groups
            SELECT joined, held.application_id, held.digest, at + review_window_seconds * 1000,
                   greatest(held.expires_at, 1), cardinality(held.message_ids), held.units, held.amount, held.class,
                   held.cause, held.message_ids[:10]
            FROM tenants WHERE id = held.tenant_id;
        END IF;
        INSERT INTO review_members VALUES (joined, held.message_ids[1], held.message_ids);
    END LOOP;
END $$;
