-- name: save_state()
INSERT INTO channel_states (channel_id, node, since, links, hindrance, reconnects, retry_at, error_kind, error, changed_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, now_millis())
ON CONFLICT (channel_id) DO UPDATE SET
    (node, since, links, hindrance, reconnects, retry_at, error_kind, error, changed_at) =
    ($2, $3, $4, $5, $6, $7, $8, $9, excluded.changed_at);
