-- name: lock_account(tenant_id)
SELECT t.name, a.cash, a.credit FROM accounts a JOIN tenants t ON t.id = a.tenant_id
WHERE a.tenant_id = :tenant_id FOR NO KEY UPDATE OF a;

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
