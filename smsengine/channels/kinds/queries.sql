-- name: fill_inbox(rows)
INSERT INTO inapp_messages SELECT * FROM unnest(:rows::inapp_messages[]);

-- name: address_of(id)
SELECT address FROM messages WHERE id = :id AND carrier = 'email';

-- name: awaiting_receipts(channel_id, after, size)
SELECT m.id, m.address, m.send_at FROM outbox o JOIN messages m ON m.id = o.message_id
WHERE o.channel_id = :channel_id AND o.step = 'sent' AND o.message_id > :after ORDER BY o.message_id LIMIT :size;

-- name: mapped_codes(channel_id)
SELECT DISTINCT code FROM vendor_templates WHERE channel_id = :channel_id;

-- name: set_review(channel_id, code, status, reason)
-- The lock comes before the rows', as it does for everyone who changes the configuration.
WITH locked AS MATERIALIZED (SELECT lock_configuration())
UPDATE vendor_templates SET status = :status, reason = :reason, changed_at = now() FROM locked
WHERE channel_id = :channel_id AND code = :code AND (status, reason) <> (:status, :reason);
