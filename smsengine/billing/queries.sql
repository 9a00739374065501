-- name: lock_account(tenant_id)
SELECT FROM accounts WHERE tenant_id = :tenant_id FOR NO KEY UPDATE;

-- name: read_account(tenant_id)
SELECT t.name, a.cash, a.frozen, a.credit, (SELECT max(id) FROM recharges WHERE tenant_id = t.id) AS last_recharge
FROM accounts a JOIN tenants t ON t.id = a.tenant_id WHERE t.id = :tenant_id AND t.archived_at IS NULL;

-- name: recharge(tenant_id, amount, cash, actor, note, key)
-- Does and returns nothing if the key has been used.
WITH paid AS (
    INSERT INTO recharges (tenant_id, amount, cash_after, actor, note, idempotency_key)
    VALUES (:tenant_id, :amount, :cash, :actor, :note, :key)
    ON CONFLICT (idempotency_key) DO NOTHING RETURNING id, tenant_id, amount
)
UPDATE accounts a SET cash = a.cash + paid.amount FROM paid WHERE a.tenant_id = paid.tenant_id RETURNING paid.id;

-- name: find_recharge(key)
SELECT id, tenant_id, amount, note FROM recharges WHERE idempotency_key = :key;

-- name: set_credit(tenant_id, credit)
UPDATE accounts SET credit = :credit WHERE tenant_id = :tenant_id;

-- name: list_recharges(id, tenant_id, kind, search, since, until, after, limit)
SELECT r.id, r.at, r.tenant_id, t.name AS tenant, r.amount, r.cash_after - r.amount AS cash_before, r.cash_after,
       r.actor, r.note, CASE WHEN r.amount > 0 THEN 'recharge' ELSE 'reversal' END AS kind
FROM recharges r JOIN tenants t ON t.id = r.tenant_id
WHERE (:id::integer IS NULL OR r.id = :id) AND (:tenant_id::integer IS NULL OR r.tenant_id = :tenant_id)
  AND (:kind::text IS NULL OR (r.amount > 0) = (:kind = 'recharge'))
  AND (:search::text IS NULL OR strpos(lower(r.note || ' ' || r.actor), lower(:search)) > 0)
  AND (:since::timestamptz IS NULL OR r.at >= :since) AND (:until::timestamptz IS NULL OR r.at < :until)
  AND (:after::integer IS NULL OR r.id < :after)
ORDER BY r.id DESC LIMIT :limit;

-- name: count_short_accounts()
SELECT count(*) FROM accounts a JOIN tenants t ON t.id = a.tenant_id
WHERE t.status = 'active' AND a.cash + a.credit - a.frozen <= 0;
