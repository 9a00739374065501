-- name: plan_for_growth()
-- Tables may grow from nothing in this transaction, and the same few statements run thousands of times.
SET LOCAL enable_seqscan = off;
SET LOCAL plan_cache_mode = force_generic_plan;

-- name: read_applied()
SELECT kind, id, said FROM applied;

-- name: write_applied(kinds, ids, said)
INSERT INTO applied SELECT * FROM unnest(:kinds::text[], :ids::integer[], :said::bytea[])
ON CONFLICT (kind, id) DO UPDATE SET said = excluded.said;

-- name: read_filings()
SELECT f.signature_id, c.name, f.status FROM filings f JOIN channels c ON c.id = f.channel_id;

-- name: read_credits()
SELECT tenant_id, credit FROM accounts;

-- name: find_applications(written)
-- By account, by TENANT/NAME or by name alone.
SELECT a.id, t.name || '/' || a.name AS label FROM applications a JOIN tenants t ON t.id = a.tenant_id
WHERE :written IN (a.account, t.name || '/' || a.name, a.name) AND a.deleted_at IS NULL ORDER BY 2;

-- name: read_removed()
-- By kind, owner and name, with a label and what became of each.
SELECT 'tenant', NULL::integer, name, name, 'archived' FROM tenants WHERE archived_at IS NOT NULL
UNION ALL
SELECT 'application', t.id, a.name, t.name || '/' || a.name, 'deleted'
FROM applications a JOIN tenants t ON t.id = a.tenant_id WHERE a.deleted_at IS NOT NULL
UNION ALL
SELECT r.kind, a.id, r.name, t.name || '/' || a.name || '/' || r.name, 'deleted'
FROM (SELECT 'signature' AS kind, application_id, name FROM signatures WHERE deleted_at IS NOT NULL
      UNION SELECT 'template', application_id, name FROM templates WHERE deleted_at IS NOT NULL) r
JOIN applications a ON a.id = r.application_id JOIN tenants t ON t.id = a.tenant_id;
