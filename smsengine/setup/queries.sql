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
WHERE :written IN (a.account, t.name || '/' || a.name, a.name) ORDER BY 2;
