-- name: save_state()
INSERT INTO channel_states (channel_id, node, since, links, hindrance, reconnects, retry_at, error_kind, error, changed_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, now_millis())
ON CONFLICT (channel_id) DO UPDATE SET
    (node, since, links, hindrance, reconnects, retry_at, error_kind, error, changed_at) =
    ($2, $3, $4, $5, $6, $7, $8, $9, excluded.changed_at);

-- name: link_log(channel_id, after, limit)
SELECT * FROM system_log WHERE channel_id = :channel_id AND (:after::bigint IS NULL OR id < :after)
ORDER BY id DESC LIMIT :limit;
