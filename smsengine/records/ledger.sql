-- name: moves(task_id, kind, tenant_id, application_id, low, high, limit)
SELECT m.id FROM task_moves m JOIN tasks t ON t.id = m.task_id
WHERE m.id >= :low AND m.id < :high AND (:task_id::bigint IS NULL OR t.id = :task_id)
  AND (:kind::text IS NULL OR m.move = :kind) AND (:tenant_id::integer IS NULL OR t.tenant_id = :tenant_id)
  AND (:application_id::integer IS NULL OR t.application_id = :application_id)
ORDER BY m.id DESC LIMIT :limit;

-- name: messages(task_id, number, kind, tenant_id, application_id, low, high, limit)
SELECT id FROM messages
WHERE parent_id = :task_id AND id >= :low AND id < :high
  AND (:number::text IS NULL OR address = :number COLLATE "C" AND any_stripe(id))
  AND coalesce(:kind::text, '') NOT IN ('transfer', 'recharge', 'reversal')
  AND EXISTS (SELECT FROM tasks t WHERE t.id = :task_id AND t.tenant_id = coalesce(:tenant_id, t.tenant_id)
              AND t.application_id = coalesce(:application_id, t.application_id))
ORDER BY id DESC LIMIT :limit;

-- name: movements(ids, task_id, kind, tenant_id, application_id)
SELECT m.id, 1, id_millis(m.id), m.move, 0, CASE WHEN m.move = 'freeze' THEN m.amount ELSE -m.amount END,
       t.tenant_id, n.name, t.application_id, a.name, NULL, NULL, NULL, NULL, NULL, nullif(t.name, ''), t.id
FROM task_moves m JOIN tasks t ON t.id = m.task_id
JOIN tenants n ON n.id = t.tenant_id JOIN applications a ON a.id = t.application_id
WHERE m.id = ANY (:ids::bigint[]) AND (:task_id::bigint IS NULL OR t.id = :task_id)
  AND (:kind::text IS NULL OR m.move = :kind) AND (:tenant_id::integer IS NULL OR t.tenant_id = :tenant_id)
  AND (:application_id::integer IS NULL OR t.application_id = :application_id);
