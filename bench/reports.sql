-- name: columns(table)
SELECT attname FROM pg_attribute WHERE attrelid = :table::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- name: confirm_deliveries()
-- A month that owes a customer anything cannot be purged.
DELETE FROM deliveries;

-- name: multiply_sums(copies, step, day)
-- What the journal and the projector would have made of the copies. The day is marked as built, so that the node waits
-- to be asked.
WITH totals AS (
    UPDATE daily_totals SET submits = submits * :copies::integer, messages = messages * :copies,
                            delivered = delivered * :copies, failed = failed * :copies, spent = spent * :copies
), money AS (
    UPDATE money_days SET charged = charged * :copies, refunded = refunded * :copies, released = released * :copies,
                          charged_units = charged_units * :copies, refunded_units = refunded_units * :copies
), marks AS (
    INSERT INTO message_marks
    SELECT minute + copy * :step::bigint / 60000, tenant_id, application_id, channel_id, mark,
           ARRAY(SELECT unnest(ids) + (copy * :step << 22))
    FROM generate_series(1, :copies - 1) copy, message_marks
), built AS (
    INSERT INTO report_days SELECT day, version, now_millis(), 0 FROM day_versions WHERE day = :day
)
UPDATE traffic SET
    submitted = submitted * :copies, refused = refused * :copies, delivered = delivered * :copies,
    failed = failed * :copies, submitted_units = submitted_units * :copies, refused_units = refused_units * :copies,
    delivered_units = delivered_units * :copies, failed_units = failed_units * :copies, spent = spent * :copies,
    returned = returned * :copies, cost = cost * :copies, timed = timed * :copies, timed_millis = timed_millis * :copies;

-- name: spread_of_income()
-- The channels' comes from the facts, and the others' from the projector's sums.
SELECT (max(income) - min(income))::bigint FROM (SELECT sum(income) AS income FROM report_rows GROUP BY dimension) d;
