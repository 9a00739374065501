-- name: unfolded()
SELECT ARRAY(SELECT writer FROM unfolded_batches);

-- name: counted_ranges(firsts, lasts, low, high, hidden)
-- The parts of these ranges that hold samples already.
SELECT f.* FROM unnest(:firsts::bigint[], :lasts::bigint[]) r (first, last), LATERAL (
    SELECT min(message_id) AS low, max(message_id) FROM (
        SELECT message_id FROM answers
        WHERE message_id BETWEEN first AND last AND message_id BETWEEN :low AND :high AND xmin <> ALL (:hidden::xid[])
        OFFSET 0) a
) f WHERE f.low IS NOT NULL;

-- name: add(firsts, lasts, low, high, hidden, old_firsts, old_lasts, old_hidden, quick, slow, since)
-- Adds the samples as they are now, less the samples as they were.
WITH alike AS (
    SELECT is_attempt, is_message, channel_id, carrier, application_id, signature_id, is_otp, flaw,
           day_of(id_millis(message_id)) AS message_day,
           sent_at - sent_at % 60000 + CASE
               WHEN sent_at % 60000 = 0 THEN 0
               WHEN sent_at % 60000 <= 60000 - (:quick::integer[])[2] THEN 60000 - (:quick)[2]
               WHEN sent_at % 60000 <= 60000 - (:quick)[1] THEN 60000 - (:quick)[1] ELSE 59999 END AS slot,
           CASE WHEN arrived_at - sent_at <= (:quick)[1] THEN (:quick)[1]
                WHEN arrived_at - sent_at <= (:quick)[2] THEN (:quick)[2]
                WHEN arrived_at - sent_at <= (:slow::integer[])[1] THEN (:slow)[1]
                WHEN arrived_at - sent_at <= (:slow)[2] THEN (:slow)[2]
                WHEN arrived_at - sent_at <= (:slow)[3] THEN (:slow)[3] END AS within,
           sum(sign) AS n, min(message_id) AS first_id, max(message_id) AS last_id
    FROM (SELECT *, 1 AS sign FROM monitor_samples(:firsts, :lasts, :low, :high, :hidden)
          UNION ALL SELECT *, -1 FROM monitor_samples(:old_firsts, :old_lasts, :low, :high, :old_hidden)
          WHERE cardinality(:old_firsts) > 0) s
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 HAVING sum(sign) <> 0
), sums AS (
    SELECT v.slot, min(first_id) AS first_id, max(last_id) AS last_id, subject, facet, message_day,
           coalesce(sum(n) FILTER (WHERE flaw IS NULL), 0) AS submitted,
           coalesce(sum(n) FILTER (WHERE flaw IS NULL AND within <= limits[1]), 0) AS on_time_1,
           coalesce(sum(n) FILTER (WHERE flaw IS NULL AND within <= limits[2]), 0) AS on_time_2,
           coalesce(sum(n) FILTER (WHERE flaw IS NULL AND within <= limits[3]), 0) AS on_time_3,
           coalesce(sum(n) FILTER (WHERE flaw = 'uncertain'), 0) AS uncertain,
           coalesce(sum(n) FILTER (WHERE flaw = 'unreported'), 0) AS unreported,
           coalesce(sum(n) FILTER (WHERE flaw = 'negative'), 0) AS negative, view, limits
    FROM alike, LATERAL (VALUES
        ('channel', is_attempt, channel_id, carrier, slot, :quick),
        ('otp', is_message AND is_otp, application_id, signature_id, slot, :quick),
        ('overall', is_message, application_id, signature_id,
         slot - slot % 60000 + least(slot % 60000, 1) * 59999, :slow)
    ) v (view, counts, subject, facet, slot, limits)
    WHERE counts AND v.slot >= :since GROUP BY view, v.slot, subject, facet, message_day, limits
), changed AS (
    SELECT *, slot + CASE WHEN (submitted, uncertain, unreported, negative) <> (0, 0, 0, 0) THEN 0
                          WHEN on_time_1 <> 0 THEN limits[1] WHEN on_time_2 <> 0 THEN limits[2]
                          WHEN on_time_3 <> 0 THEN limits[3] END AS matures_at
    FROM sums
), added AS (
    INSERT INTO monitor_slots AS old
    SELECT slot, first_id, last_id, subject, facet, message_day, submitted, on_time_1, on_time_2, on_time_3, uncertain,
           unreported, negative, view
    FROM changed
    ON CONFLICT (view, slot, subject, facet, message_day) DO UPDATE SET
        first_id = least(old.first_id, excluded.first_id), last_id = greatest(old.last_id, excluded.last_id),
        submitted = old.submitted + excluded.submitted, on_time_1 = old.on_time_1 + excluded.on_time_1,
        on_time_2 = old.on_time_2 + excluded.on_time_2, on_time_3 = old.on_time_3 + excluded.on_time_3,
        uncertain = old.uncertain + excluded.uncertain, unreported = old.unreported + excluded.unreported,
        negative = old.negative + excluded.negative
)
INSERT INTO monitor_changes SELECT view, slot, min(matures_at) FROM changed WHERE matures_at IS NOT NULL GROUP BY 1, 2;

-- name: forget_day(day, views)
WITH gone AS (
    DELETE FROM monitor_slots WHERE view = ANY (:views) AND slot >= day_start(:day - 1) AND message_day = :day
    RETURNING view, slot
)
INSERT INTO monitor_changes SELECT DISTINCT view, slot, slot FROM gone;
