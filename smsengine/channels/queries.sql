-- name: save_state()
INSERT INTO channel_states (channel_id, node, since, links, hindrance, reconnects, retry_at, error_kind, error, changed_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, now_millis())
ON CONFLICT (channel_id) DO UPDATE SET
    (node, since, links, hindrance, reconnects, retry_at, error_kind, error, changed_at) =
    ($2, $3, $4, $5, $6, $7, $8, $9, excluded.changed_at);

-- name: states_elsewhere(node)
SELECT s.* FROM channel_states s JOIN channel_owners o USING (channel_id, node) JOIN live_nodes n ON n.token = o.token
WHERE s.node <> :node AND o.free_at IS NULL;

-- name: link_log(channel_id, after, limit)
SELECT * FROM system_log WHERE channel_id = :channel_id AND (:after::bigint IS NULL OR id < :after)
ORDER BY id DESC LIMIT :limit;
