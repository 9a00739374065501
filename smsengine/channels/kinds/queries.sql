-- name: fill_inbox(rows)
INSERT INTO inapp_messages SELECT * FROM unnest(:rows::inapp_messages[]);

-- name: address_of(id, is_proven, carrier_id)
-- Its answer vouches for an email whose proof was made with another key.
SELECT address FROM messages WHERE id = :id AND carrier = 'email'
    AND (:is_proven OR EXISTS (SELECT FROM answers WHERE message_id = :id AND carrier_id = :carrier_id));

-- name: twin_of(id, address, content, since, oldest)
SELECT FROM messages m
WHERE m.address COLLATE "C" = :address AND m.id >= :oldest AND m.id <> :id AND m.carrier = 'wecom' AND m.content = :content
    AND (SELECT max(at) FROM attempts WHERE message_id = m.id) >= :since
LIMIT 1;
