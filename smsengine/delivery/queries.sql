-- name: page(application_id, transport, cursor, size)
SELECT *, true AS is_ours FROM deliveries
WHERE application_id = :application_id AND transport = :transport AND id > :cursor AND due_at IS NULL
ORDER BY id LIMIT :size;

-- name: lease_page(application_id, transport, cursor, size, node)
-- Among several nodes: the page of rows that no other node can deliver, and whether each is now ours.
WITH others AS (
    SELECT ARRAY(
        SELECT number FROM live_nodes n WHERE number <> :node AND (:transport::text <> 'cmpp' OR EXISTS (
            SELECT FROM customer_connections c WHERE c.application_id = :application_id AND c.node = n.number))
    ) AS nodes
), page AS MATERIALIZED (
    SELECT * FROM deliveries
    WHERE application_id = :application_id AND transport = :transport AND id > :cursor AND due_at IS NULL
        AND node <> ALL ((TABLE others)::smallint[])
    ORDER BY id LIMIT :size
), leased AS (
    UPDATE deliveries SET node = :node WHERE application_id = :application_id AND transport = :transport AND id = ANY (ARRAY(
        SELECT id FROM deliveries
        WHERE application_id = :application_id AND transport = :transport AND due_at IS NULL
            AND id = ANY (ARRAY(SELECT id FROM page WHERE node <> :node)) AND node <> ALL ((TABLE others)::smallint[])
        FOR UPDATE SKIP LOCKED
    )) RETURNING id
) SELECT *, node = :node OR id IN (TABLE leased) AS is_ours FROM page ORDER BY id;

-- name: release_due(now, size)
-- Ends the wait of those whose time has come, and says from where each line's rows must be read again.
WITH released AS (
    UPDATE deliveries SET due_at = NULL WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM deliveries WHERE due_at <= :now ORDER BY due_at LIMIT :size FOR UPDATE SKIP LOCKED
    )) RETURNING application_id, transport, id
) SELECT (application_id, transport), min(id), count(*) FROM released GROUP BY application_id, transport;

-- name: outdated(application_ids, before, size)
SELECT d.* FROM unnest(:application_ids::integer[]) a (id), unnest('{cmpp,receipt_webhook,uplink_webhook}'::text[]) t (name),
LATERAL (
    SELECT * FROM deliveries WHERE application_id = a.id AND transport = t.name AND id < :before ORDER BY id LIMIT :size
) d LIMIT :size;
