-- name: figures(by, span, since, until, tenant_id, application_id, signature_id, channel_id, limit)
WITH sums AS (
    SELECT CASE :by::text WHEN 'tenant' THEN tenant_id WHEN 'application' THEN application_id
                          WHEN 'signature' THEN signature_id WHEN 'channel' THEN channel_id ELSE start END AS key,
           sum(submitted)::bigint AS submitted, sum(refused)::bigint AS refused, sum(delivered)::bigint AS delivered,
           sum(failed)::bigint AS failed, sum(submitted_units)::bigint AS submitted_units,
           sum(refused_units)::bigint AS refused_units, sum(delivered_units)::bigint AS delivered_units,
           sum(failed_units)::bigint AS failed_units, sum(spent)::bigint AS spent, sum(returned)::bigint AS returned,
           sum(cost)::bigint AS cost, (sum(timed_millis) / nullif(sum(timed), 0))::bigint AS arrival_millis
    FROM traffic
    WHERE span = :span AND start >= :since AND start < :until
      AND (:tenant_id::integer IS NULL OR tenant_id = :tenant_id)
      AND (:application_id::integer IS NULL OR application_id = :application_id)
      AND (:signature_id::integer IS NULL OR signature_id = :signature_id)
      AND CASE WHEN :channel_id::integer IS NOT NULL THEN channel_id = :channel_id
               WHEN :by = 'channel' THEN channel_id <> 0 ELSE channel_id = 0 END
    GROUP BY 1 ORDER BY submitted DESC, key LIMIT :limit
)
SELECT sums.*, coalesce(c.name, s.name, a.name, t.name, '') AS name, t.name AS tenant, a.name AS application
FROM sums
LEFT JOIN channels c ON :by = 'channel' AND c.id = key
LEFT JOIN signatures s ON :by = 'signature' AND s.id = key
LEFT JOIN applications a ON a.id = CASE :by WHEN 'application' THEN key ELSE s.application_id END
LEFT JOIN tenants t ON t.id = CASE :by WHEN 'tenant' THEN key ELSE a.tenant_id END
ORDER BY submitted DESC, key;

-- name: money_moved(day)
SELECT tenant_id, sum(charged - refunded)::bigint, sum(refunded + released)::bigint FROM money_days
WHERE day = :day GROUP BY tenant_id;

-- name: application_counts(day)
SELECT id, (SELECT coalesce(sum(messages), 0)::bigint FROM daily_totals WHERE application_id = a.id AND day = :day)
FROM applications a;

-- name: queue_depths(cap)
SELECT id, name, (
    SELECT count(*) FROM (
        SELECT FROM outbox WHERE step = 'waiting' AND channel_id = c.id
        ORDER BY priority, application_id, message_id LIMIT :cap
    ) waiting
) FROM channels c ORDER BY name;

-- name: behind_since()
SELECT min((SELECT at FROM batches WHERE node = c.node AND number > c.number ORDER BY number LIMIT 1))
FROM projector_cursors c;
