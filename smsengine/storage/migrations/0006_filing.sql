-- Filing ---------------------------------------------------------------------------------------------------------
-- Signatures and links are the subjects of filing. They draw their ids from one sequence, so an id names either.
-- A subject's `material` has, under each field's code, a text or the id of a file.

-- A site or a number to which a signature's texts point.
CREATE TABLE links (
    id integer PRIMARY KEY DEFAULT nextval('signatures_id_seq'),
    application_id integer NOT NULL,
    signature_id integer NOT NULL,
    name text NOT NULL,
    url text NOT NULL CHECK (url <> ''),
    note text NOT NULL DEFAULT '',
    material jsonb NOT NULL DEFAULT '{}',
    version integer NOT NULL DEFAULT 1,
    status verdict NOT NULL,
    review_note text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    approved_at timestamptz,
    deleted_at timestamptz CHECK (deleted_at IS NULL OR status = 'disabled'),
    FOREIGN KEY (signature_id, application_id) REFERENCES signatures (id, application_id)
);
CREATE UNIQUE INDEX links_url_key ON links (signature_id, url) WHERE deleted_at IS NULL;
CREATE INDEX links_by_application ON links (application_id);
SELECT watch_configuration('links', 'links', 'application_id');
CREATE TRIGGER review_new AFTER INSERT ON links FOR EACH ROW
    WHEN (NEW.status = 'pending') EXECUTE FUNCTION follow_review('link');
CREATE TRIGGER review_changed AFTER UPDATE ON links FOR EACH ROW
    WHEN ('pending' IN (OLD.status, NEW.status) AND OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION follow_review('link');

-- The arguments are the columns that a carrier is told. What the creating transaction fills in is still version 1.
CREATE FUNCTION count_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' AND OLD.created_at <> now() AND EXISTS (
        SELECT FROM unnest(TG_ARGV) told WHERE to_jsonb(NEW) -> told <> to_jsonb(OLD) -> told
    ) THEN
        NEW.version := OLD.version + 1;
    END IF;
    IF NEW.status = 'approved' AND (OLD.status, OLD.version) IS DISTINCT FROM (NEW.status, NEW.version) THEN
        NEW.approved_at := now();
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER count_version BEFORE INSERT OR UPDATE ON signatures FOR EACH ROW
    EXECUTE FUNCTION count_version('name', 'purpose', 'material');
CREATE TRIGGER count_version BEFORE INSERT OR UPDATE ON links FOR EACH ROW
    EXECUTE FUNCTION count_version('name', 'url', 'note', 'material');

-- `facts` is all that a column of a workbook can draw on, by code.
CREATE VIEW filing_subjects AS
SELECT m.id, m.kind, m.signature_id, m.link_id, m.status, m.review_note, m.version, m.material, m.approved_at, m.site,
       m.url, m.note, s.name AS signature, s.status AS signature_status, s.purpose, a.id AS application_id,
       a.name AS application, a.status AS application_status, a.extension || s.extension AS extension,
       t.id AS tenant_id, t.name AS tenant, t.status AS tenant_status,
       t.name || '/' || a.name || '/' || s.name || coalesce('/' || m.url, '') AS label,
       m.deleted_at IS NULL AND s.deleted_at IS NULL AND t.archived_at IS NULL AS is_present,
       m.material || jsonb_strip_nulls(jsonb_build_object(
           'tenant', t.name, 'application', a.name, 'signature', s.name, 'purpose', nullif(s.purpose, ''),
           'site', m.site, 'url', m.url, 'note', nullif(m.note, ''))) AS facts
FROM (
    SELECT id, 'signature' AS kind, id AS signature_id, NULL::integer AS link_id, status, review_note, version, material,
           approved_at, deleted_at, NULL::text AS site, NULL::text AS url, NULL::text AS note
    FROM signatures
    UNION ALL
    SELECT id, 'link', signature_id, id, status, review_note, version, material, approved_at, deleted_at, name, url, note
    FROM links
) m
JOIN signatures s ON s.id = m.signature_id JOIN applications a ON a.id = s.application_id
JOIN tenants t ON t.id = a.tenant_id;

-- The channels through which each application sends SMS.
CREATE FUNCTION filing_routes() RETURNS TABLE (application_id integer, channel_id integer, carrier text)
STABLE LANGUAGE sql AS $$
    SELECT g.application_id, m.channel_id, g.carrier::text
    FROM application_groups g JOIN group_members m USING (group_id) WHERE g.carrier IN ('mobile', 'unicom', 'telecom')
$$;

-- The library of what carriers ask for. Tenants see a field's name and hint.
CREATE TABLE filing_fields (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    code text NOT NULL CHECK (code ~ '^[A-Za-z0-9]+$'),
    name text NOT NULL UNIQUE,
    kind text NOT NULL CHECK (kind IN ('text', 'image', 'file')),
    hint text NOT NULL,
    common text[] NOT NULL CHECK (common <@ '{signature,link}'),  -- asked of these, whatever their channels
    required boolean NOT NULL       -- where it is common
);
CREATE UNIQUE INDEX filing_fields_code_key ON filing_fields (lower(code));

-- A column of a channel's workbook.
CREATE TABLE filing_columns (
    channel_id integer NOT NULL REFERENCES channels,
    kind text NOT NULL CHECK (kind IN ('signature', 'link')),
    position integer NOT NULL,
    field text NOT NULL,            -- a code of the library, or one that is built in
    header text NOT NULL,
    required boolean NOT NULL,
    note text NOT NULL,
    width integer NOT NULL,
    conversion text NOT NULL,
    "default" text NOT NULL,
    image_width integer NOT NULL,
    image_height integer NOT NULL,
    PRIMARY KEY (channel_id, kind, position)
);

CREATE TABLE filing_batches (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL
);

-- A batch's workbook for one channel. A `cause` here and below is a sentence with its values, to be translated later.
CREATE TABLE filing_workbooks (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    batch_id integer NOT NULL REFERENCES filing_batches,
    channel_id integer NOT NULL REFERENCES channels,
    columns jsonb NOT NULL,         -- as they were, by kind of subject
    status text NOT NULL DEFAULT 'writing' CHECK (status IN ('writing', 'done', 'failed')),
    done integer NOT NULL DEFAULT 0,
    total integer NOT NULL,
    file_id integer REFERENCES files,
    documents_id integer REFERENCES files,  -- an archive of the files that are no pictures
    cause jsonb,
    UNIQUE (batch_id, channel_id)
);
CREATE INDEX filing_workbooks_open ON filing_workbooks (id) WHERE status = 'writing';

-- Where a signature or a link stands with a channel.
CREATE TABLE filings (
    signature_id integer REFERENCES signatures,
    channel_id integer NOT NULL REFERENCES channels,
    status text NOT NULL CHECK (status IN (
        'waiting_review', 'waiting_material', 'pending', 'exporting', 'submitted', 'approved', 'rejected'
    )),
    changed_at timestamptz NOT NULL DEFAULT now(),
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    link_id integer REFERENCES links,
    version integer NOT NULL DEFAULT 1,  -- of the subject, which the status speaks of
    batch_id integer REFERENCES filing_batches,  -- the last that held it
    note text NOT NULL DEFAULT '',  -- such as the carrier's reason
    subject_id integer GENERATED ALWAYS AS (coalesce(signature_id, link_id)) STORED,
    CHECK (num_nonnulls(signature_id, link_id) = 1),
    UNIQUE (signature_id, channel_id),
    UNIQUE (subject_id, channel_id)
);
SELECT watch_configuration('filings', 'filings');
CREATE INDEX filings_by_channel ON filings (channel_id, id);

-- The pool: approved subjects that have no route, or a channel which has not had their present version.
CREATE VIEW filing_pool AS
SELECT * FROM filing_subjects m
WHERE is_present AND status = 'approved' AND signature_status = 'approved' AND coalesce((
    SELECT bool_or(c.needs_filing AND NOT EXISTS (
        SELECT FROM filings f WHERE f.subject_id = m.id AND f.channel_id = c.id AND f.version = m.version
            AND f.status IN ('exporting', 'submitted', 'approved', 'rejected')))
    FROM filing_routes() r JOIN channels c ON c.id = r.channel_id WHERE r.application_id = m.application_id
), true);

-- What a row of a workbook said.
CREATE TABLE filing_rows (
    workbook_id integer NOT NULL REFERENCES filing_workbooks,
    filing_id integer NOT NULL REFERENCES filings,
    kind text NOT NULL,             -- and so its sheet
    number integer NOT NULL,
    version integer NOT NULL,
    facts jsonb NOT NULL,
    PRIMARY KEY (workbook_id, filing_id)
);

-- Every turn of every filing.
CREATE TABLE filing_records (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    filing_id integer NOT NULL REFERENCES filings,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    action text NOT NULL,           -- changed, batched, held, exported, failed, answered, frozen, reset, revised
    place text NOT NULL,            -- a person's page (signature, task, channel), or setup, or system
    before text,
    version_before integer,
    after text NOT NULL,
    note text NOT NULL,
    batch_id integer REFERENCES filing_batches
);
CREATE INDEX filing_records_by_filing ON filing_records (filing_id, id);

-- The last day on which a channel carried a signature or a link. It outlasts the roll-up from which it is folded.
CREATE TABLE filing_uses (
    subject_id integer NOT NULL,
    channel_id integer NOT NULL,
    day integer NOT NULL,
    PRIMARY KEY (subject_id, channel_id)
);

-- Carriers drop a filing that has carried nothing for six months.
CREATE VIEW dormant_filings AS
SELECT f.id, day_date(u.day) AS last_used, idle.since
FROM filings f LEFT JOIN filing_uses u USING (subject_id, channel_id)
JOIN filing_subjects m ON m.id = f.subject_id AND m.is_present AND m.status = 'approved' AND m.signature_status = 'approved'
JOIN channels c ON c.id = f.channel_id AND c.needs_filing AND c.deleted_at IS NULL,
LATERAL (SELECT greatest(f.changed_at, moment(day_start(u.day))) AS since) idle
WHERE f.status = 'approved' AND idle.since < now() - interval '5 months';

-- An uploaded workbook of signatures, of links, or with a carrier's answer.
CREATE TABLE filing_imports (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    kind text NOT NULL CHECK (kind IN ('signature', 'link', 'answer')),
    file_id integer NOT NULL REFERENCES files,
    tenant_id integer REFERENCES tenants,
    application_id integer REFERENCES applications,
    channel_id integer REFERENCES channels CHECK ((channel_id IS NOT NULL) = (kind = 'answer')),
    actor text NOT NULL,            -- who uploaded it, and then who confirmed it
    request jsonb,
    status text NOT NULL DEFAULT 'reading' CHECK (status IN ('reading', 'ready', 'importing', 'done', 'failed')),
    edition integer NOT NULL DEFAULT 1,  -- of the three columns below
    layout jsonb NOT NULL DEFAULT '{}',
    mapping jsonb,                  -- a saved layout to go by
    skip_unknown boolean NOT NULL DEFAULT false,
    done integer NOT NULL DEFAULT 0,
    total integer NOT NULL DEFAULT 0,
    preview jsonb,
    cause jsonb
);
CREATE INDEX filing_imports_open ON filing_imports (id) WHERE status IN ('reading', 'importing');

CREATE TABLE filing_mappings (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,
    name text NOT NULL,
    layout jsonb NOT NULL,
    UNIQUE (kind, name)
);
