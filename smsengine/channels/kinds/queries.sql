-- name: fill_inbox(rows)
INSERT INTO inapp_messages SELECT * FROM unnest(:rows::inapp_messages[]);

-- name: address_of(id, is_proven, carrier_id)
-- Its answer vouches for an email whose proof was made with another key.
SELECT address FROM messages WHERE id = :id AND carrier = 'email'
    AND (:is_proven OR EXISTS (SELECT FROM answers WHERE message_id = :id AND carrier_id = :carrier_id));

-- name: begin_pull(channel_id, now)
-- One that is still open broke off.
INSERT INTO reply_pulls AS p VALUES (:channel_id, true, 0)
ON CONFLICT (channel_id) DO UPDATE SET
    is_open = true, lost_since = CASE WHEN p.is_open THEN least(p.lost_since, p.whole_until) ELSE p.lost_since END,
    lost_until = CASE WHEN p.is_open THEN :now::bigint ELSE p.lost_until END,
    ask_below = CASE WHEN p.is_open THEN first_id(:now + 1) ELSE p.ask_below END
RETURNING *;

-- name: end_pull(channel_id, whole_until)
UPDATE reply_pulls SET is_open = false, whole_until = greatest(whole_until, :whole_until) WHERE channel_id = :channel_id;

-- name: recent_numbers(channel_ids, since, below, size)
-- The newest that these channels sent to. With no index by channel, a last row without a number says how far it looked.
WITH seen AS (
    SELECT message_id, channel_id FROM attempts WHERE message_id >= first_id(:since) AND message_id < :below
    ORDER BY message_id DESC LIMIT 20000
)
SELECT message_id, (SELECT address FROM messages WHERE id = message_id AND channel_id = ANY (:channel_ids)) FROM seen
WHERE channel_id = ANY (:channel_ids::integer[]) OR message_id = (SELECT min(message_id) FROM seen)
ORDER BY message_id DESC, 2 LIMIT :size;

-- name: asked_down_to(channel_id, id)
UPDATE reply_pulls SET ask_below = :id, lost_since = CASE WHEN :id::bigint IS NOT NULL THEN lost_since END
WHERE channel_id = :channel_id;

-- name: twin_of(id, address, content, since, oldest)
SELECT FROM messages m
WHERE m.address COLLATE "C" = :address AND any_stripe(m.id) AND m.id >= :oldest AND m.id <> :id
    AND m.carrier = 'wecom' AND m.content = :content AND (SELECT max(at) FROM attempts WHERE message_id = m.id) >= :since
LIMIT 1;
