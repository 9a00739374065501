-- name: add_pairs(applications, signatures)
-- Copies of the one application, each with so many signatures.
WITH added AS (
    INSERT INTO applications OVERRIDING SYSTEM VALUE
    SELECT r.* FROM applications a, generate_series(1001, 1000 + :applications::integer) n,
         jsonb_populate_record(a, jsonb_build_object('id', n, 'name', 'app ' || n, 'account', (200000 + n)::text)) r
    RETURNING id
)
INSERT INTO signatures (application_id, name, status, extension)
SELECT id, '【签名' || id || '-' || n || '】', 'approved', '' FROM added, generate_series(1, :signatures::integer) n;

-- name: add_messages(minute)
-- One code for each pair. One pair in ten is slow, and one message in fifty has no receipt.
WITH made AS (
    SELECT first_id(at) | (s.id % 65536 << 6) AS id, at, a.tenant_id, application_id, s.id AS signature_id,
           CASE WHEN random() < 0.98
               THEN 500 + (random() * CASE s.id % 10 WHEN 0 THEN 400000 ELSE 4000 END)::integer END AS took
    FROM signatures s JOIN applications a ON a.id = application_id AND a.id > 1000,
         LATERAL (SELECT :minute::bigint + s.id * 7919::bigint % 60000 AS at) moment
), m AS (
    INSERT INTO messages (id, amount, send_at, expires_at, tenant_id, application_id, signature_id, units, fmt,
                          priority, source, class, charge_on, address, content, service_id, src_id, extension, carrier,
                          receipts)
    SELECT id, 0, at, at + 600000, tenant_id, application_id, signature_id, 1, 8, false, 'api', 'otp', 'acceptance',
           '137' || lpad(signature_id::text, 8, '0'), '【签名】您的验证码是123456，5分钟内有效。', '', '', '',
           ('{mobile,unicom,telecom}'::text[])[1 + signature_id % 3], 0
    FROM made ORDER BY id
), t AS (
    INSERT INTO attempts SELECT id, at, 0, 1, 1, 1, 'acceptance', '1069' FROM made ORDER BY id
), a AS (
    INSERT INTO answers (message_id, written_at, at, channel_id, attempt, part, kind)
    SELECT id, at, at + 9, 1, 1, 1, 'accepted' FROM made ORDER BY id
), r AS (
    INSERT INTO receipts SELECT id, at + took, id, 1, 1, 1, 'DELIVRD', '' FROM made WHERE took IS NOT NULL ORDER BY id
)
INSERT INTO outcomes SELECT id, at + took, 0, tenant_id, application_id, 1, 1, 1, 'delivered', 'DELIVRD', 'none'
FROM made WHERE took IS NOT NULL ORDER BY id;

-- name: add_day_of_windows(end_at)
-- A whole day of trend for the first hundred pairs.
WITH periods AS (
    INSERT INTO monitor_periods
    SELECT 'otp', e, false, true, true, e + 60000, e + 90000
    FROM generate_series(:end_at::bigint - 86400000, :end_at - 300000, 300000) e ON CONFLICT DO NOTHING RETURNING end_at
)
INSERT INTO monitor_windows
SELECT p.end_at, subject, facet, submitted, uncertain, unreported, negative, rule_id, revision, mature, on_time, view,
       state
FROM periods p, (SELECT * FROM monitor_windows
                 WHERE view = 'otp' AND end_at = :end_at ORDER BY subject, facet LIMIT 100) w;

-- name: spoil(end_at)
-- As if nothing had arrived within the shortest limit.
WITH due AS (UPDATE monitor_periods SET is_due = true WHERE end_at = :end_at)
UPDATE monitor_slots SET on_time_1 = 0;

-- name: some_pairs(end_at)
SELECT subject, facet FROM monitor_windows WHERE view = 'otp' AND end_at = :end_at ORDER BY subject, facet LIMIT 20;
