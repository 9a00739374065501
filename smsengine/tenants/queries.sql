-- name: read_tenants(id)
SELECT *, name AS label FROM tenants WHERE id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: open_account(tenant_id)
INSERT INTO accounts (tenant_id) VALUES (:tenant_id);

-- name: read_applications(id)
SELECT a.*, (SELECT name FROM tenants WHERE id = a.tenant_id) || '/' || a.name AS label,
       ARRAY(SELECT g.name FROM application_groups b JOIN channel_groups g ON g.id = b.group_id
             WHERE b.application_id = a.id ORDER BY g.name COLLATE "C") AS groups
FROM applications a WHERE a.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: free_account(candidates)
SELECT c FROM unnest(:candidates::text[]) c WHERE NOT EXISTS (SELECT FROM applications WHERE account = c) LIMIT 1;

-- name: find_source(source, id)
-- Another application whose customer writes this Src_Id.
SELECT t.name || '/' || a.name FROM applications a JOIN tenants t ON t.id = a.tenant_id
WHERE a.extension <> '' AND a.padding || a.extension = :source AND a.id IS DISTINCT FROM :id;

-- name: find_extended_signature(id)
SELECT name FROM signatures WHERE application_id = :id AND extension <> '' LIMIT 1;

-- name: find_groups(names)
SELECT name, carrier FROM channel_groups WHERE name = ANY (:names);

-- name: bind_groups(id, names)
WITH chosen AS (SELECT id, carrier FROM channel_groups WHERE name = ANY (:names)),
     dropped AS (DELETE FROM application_groups
                 WHERE application_id = :id AND carrier NOT IN (SELECT carrier FROM chosen))
INSERT INTO application_groups SELECT :id, carrier, id FROM chosen
ON CONFLICT (application_id, carrier) DO UPDATE SET group_id = excluded.group_id;

-- name: read_http_settings(id)
SELECT h.*, t.name || '/' || a.name AS label
FROM http_settings h JOIN applications a ON a.id = h.application_id JOIN tenants t ON t.id = a.tenant_id
WHERE h.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: read_credentials(id)
SELECT c.*, t.name || '/' || a.name || '/' || c.name AS label
FROM http_credentials c JOIN applications a ON a.id = c.application_id JOIN tenants t ON t.id = a.tenant_id
WHERE c.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: credentials_limit_reached(application_id)
-- The limit, if the application's active keys have reached it.
SELECT max_credentials FROM http_settings WHERE application_id = :application_id AND max_credentials <= (
    SELECT count(*) FROM http_credentials WHERE application_id = :application_id AND status = 'active');
