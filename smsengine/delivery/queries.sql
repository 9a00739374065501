-- name: page(application_id, transport, cursor, size)
SELECT * FROM deliveries
WHERE application_id = :application_id AND transport = :transport AND id > :cursor AND due_at IS NULL
ORDER BY id LIMIT :size;

-- name: release_due(now, size)
-- Ends the wait of those whose time has come, and says from where each line's rows must be read again.
WITH released AS (
    UPDATE deliveries d SET due_at = NULL
    FROM (SELECT application_id, transport, id FROM deliveries WHERE due_at <= :now ORDER BY due_at LIMIT :size) due
    WHERE (d.application_id, d.transport, d.id) = (due.application_id, due.transport, due.id)
    RETURNING d.application_id, d.transport, d.id
) SELECT (application_id, transport), min(id), count(*) FROM released GROUP BY application_id, transport;

-- name: outdated(application_ids, before, size)
SELECT d.* FROM unnest(:application_ids::integer[]) a (id), unnest('{cmpp,receipt_webhook,uplink_webhook}'::text[]) t (name),
LATERAL (
    SELECT * FROM deliveries WHERE application_id = a.id AND transport = t.name AND id < :before ORDER BY id LIMIT :size
) d LIMIT :size;
