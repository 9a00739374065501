-- name: parts()
SELECT * FROM customer_parts ORDER BY id;

-- name: by_msg_id(application_id, msg_id, first, last)
-- A Msg_Id tells the moment at which its message came, unless it is a part's.
SELECT id FROM messages WHERE id BETWEEN :first AND :last AND application_id = :application_id AND msg_id = :msg_id
UNION
SELECT id FROM messages WHERE id >= :first AND application_id = :application_id AND part_ids @> ARRAY[:msg_id::bigint]
    AND part_ids IS NOT NULL;

-- name: day_totals(application_id, day, service_id)
SELECT coalesce(sum(submits), 0)::bigint, coalesce(sum(messages), 0)::bigint, coalesce(sum(delivered), 0)::bigint,
       coalesce(sum(failed), 0)::bigint
FROM daily_totals
WHERE application_id = :application_id AND day = :day AND (:service_id::text IS NULL OR service_id = :service_id);
