-- name: page(application_id, cursor, size)
SELECT * FROM deliveries WHERE application_id = :application_id AND id > :cursor AND due_at IS NULL
ORDER BY id LIMIT :size;

-- name: release_due(now, size)
-- Ends the wait of those whose time has come, and says from where each application's rows must be read again.
WITH released AS (
    UPDATE deliveries d SET due_at = NULL
    FROM (SELECT application_id, id FROM deliveries WHERE due_at <= :now ORDER BY due_at LIMIT :size) due
    WHERE d.application_id = due.application_id AND d.id = due.id
    RETURNING d.application_id, d.id
) SELECT application_id, min(id), count(*) FROM released GROUP BY 1;

-- name: outdated(application_ids, before, size)
SELECT d.* FROM unnest(:application_ids::integer[]) a (id),
LATERAL (SELECT * FROM deliveries WHERE application_id = a.id AND id < :before ORDER BY id LIMIT :size) d LIMIT :size;
