-- name: lock_node(node)
-- Held for as long as the journal's connection lives.
SELECT pg_advisory_lock(1, :node);

-- name: lock_channels(ids)
SELECT id FROM unnest(:ids::integer[]) id WHERE pg_try_advisory_lock(2, id);

-- name: relock_channels(ids)
SELECT pg_advisory_lock(2, id) FROM unnest(:ids::integer[]) id;

-- name: last_batch(node)
SELECT number, at, last_id FROM batches WHERE node = :node ORDER BY number DESC LIMIT 1;

-- name: add_partitions(first, last)
SELECT add_partitions(day) FROM generate_series(:first::integer, :last::integer) day;

-- name: commit_batch()
SELECT * FROM commit_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20,
                           $21, $22, $23, $24, $25, $26, $27, $28, $29, $30);

-- name: spendable()
SELECT tenant_id, cash + credit - frozen FROM accounts;

-- name: quotas(day)
SELECT day, scope, id, used FROM quotas WHERE day >= :day;

-- name: messages_with_state(ids)
-- A message's columns, then its state's: from its queue row, or from its last outcome if it is closed.
SELECT m.*, s.* FROM messages m, LATERAL (
    SELECT step, status, channel_id, due_at, money, attempt, unanswered, undelivered, doubted, doubted_parts, tried,
           stat, reason, 0 AS revision
    FROM outbox WHERE message_id = m.id
    UNION ALL
    (SELECT 'closed', status, coalesce(channel_id, 0), 0, money, attempt, 0, 0, 0, 0, NULL, stat, reason, revision
     FROM outcomes WHERE message_id = m.id ORDER BY revision DESC LIMIT 1)
    LIMIT 1
) s WHERE m.id = ANY (:ids::bigint[]);

-- name: lanes()
-- Every lane in which something waits, with its first message, by one step through the index for each.
WITH RECURSIVE lane AS (
    (SELECT channel_id, priority, application_id, message_id FROM outbox WHERE step = 'waiting'
     ORDER BY 1, 2, 3, 4 LIMIT 1)
    UNION ALL
    SELECT following.* FROM lane, LATERAL (
        SELECT o.channel_id, o.priority, o.application_id, o.message_id FROM outbox o
        WHERE o.step = 'waiting' AND (o.channel_id, o.priority, o.application_id, o.message_id)
            > (lane.channel_id, lane.priority, lane.application_id, 9223372036854775807)
        ORDER BY 1, 2, 3, 4 LIMIT 1
    ) following
) SELECT * FROM lane;

-- name: lane_pages(heads, size)
SELECT ARRAY(
    SELECT o.message_id FROM outbox o
    WHERE o.step = 'waiting' AND (o.channel_id, o.priority, o.application_id) = (h.channel_id, h.priority, h.application_id)
        AND (o.channel_id, o.priority, o.application_id, o.message_id) > (h.channel_id, h.priority, h.application_id, h.cursor)
    ORDER BY o.channel_id, o.priority, o.application_id, o.message_id LIMIT :size
) FROM unnest(:heads::lane_head[]) WITH ORDINALITY h ORDER BY h.ordinality;

-- name: begun_attempts(channel_ids)
SELECT message_id, channel_id, attempt, unanswered FROM outbox
WHERE step = 'sending' AND channel_id + 0 = ANY (:channel_ids::integer[]);

-- name: due(channel_ids, now, size)
SELECT message_id FROM outbox WHERE due_at <= :now AND channel_id = ANY (:channel_ids::integer[]) AND step <> 'sending'
ORDER BY due_at LIMIT :size;

-- name: inbox(channel_ids, size)
-- A closed message has no owner, so whoever comes first acts on it.
SELECT i.id, i.message_id, i.action, i.reason FROM inbox i LEFT JOIN outbox o USING (message_id)
WHERE o.channel_id IS NULL OR o.channel_id = ANY (:channel_ids::integer[]) ORDER BY i.id LIMIT :size;

-- name: due_strays(now, size)
SELECT * FROM stray_receipts WHERE due_at <= :now ORDER BY due_at LIMIT :size;

-- name: oldest_of_interest(since)
SELECT least(:since::bigint, (SELECT min(message_id) FROM outbox));

-- name: answered_parts(ids, since)
SELECT a.carrier_id, a.channel_id, a.message_id, a.attempt, a.part,
       (SELECT address FROM messages WHERE id = a.message_id) AS address,
       EXISTS (SELECT FROM receipts r WHERE (r.message_id, r.attempt, r.part) = (a.message_id, a.attempt, a.part)
               AND r.stat NOT IN ('ACCEPTD', 'UNKNOWN')) AS reported
FROM answers a WHERE a.carrier_id = ANY (:ids::bigint[]) AND a.message_id >= :since
ORDER BY a.message_id + 0 DESC, a.attempt DESC, a.part;

-- name: unanswered_parts(addresses, since)
-- The parts sent to these numbers whose answer is lost or still to come.
WITH open AS MATERIALIZED (
    SELECT m.id, m.address FROM messages m
    WHERE m.address COLLATE "C" = ANY (:addresses::text[]) AND m.id + 0 >= :since AND m.id >= :since
        AND (SELECT step = 'sending' OR status = 'unknown' OR doubted > 0 FROM outbox WHERE message_id = m.id)
)
SELECT open.address, t.message_id, t.channel_id, t.at, t.attempt, p.part, coalesce(a.lost, false) AS lost
FROM open, LATERAL (SELECT * FROM attempts WHERE message_id = open.id OFFSET 0) t, generate_series(1, t.parts) p (part),
LATERAL (
    SELECT bool_or(kind = 'lost') AS lost, bool_or(kind NOT IN ('lost', 'throttled')) AS settled FROM answers
    WHERE (message_id, attempt, part) = (t.message_id, t.attempt, p.part)
) a
WHERE a.settled IS NOT TRUE ORDER BY t.message_id, t.attempt, p.part;
