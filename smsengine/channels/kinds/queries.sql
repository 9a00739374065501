-- name: fill_inbox(rows)
INSERT INTO inapp_messages SELECT * FROM unnest(:rows::inapp_messages[]);

-- name: address_of(id)
SELECT address FROM messages WHERE id = :id AND carrier = 'email';
