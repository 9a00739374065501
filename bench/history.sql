-- name: add_links()
INSERT INTO links (application_id, signature_id, name, url, status)
SELECT a.id, s.id, 'offers', 'offers.example/' || s.id, 'approved'
FROM signatures s JOIN applications a ON a.id = s.application_id JOIN tenants t ON t.id = a.tenant_id
WHERE t.name LIKE 'history %' AND a.message_class = 'marketing';

-- name: begin_day(seed)
SELECT setseed(:seed), set_config('work_mem', '128MB', true), set_config('synchronous_commit', 'off', true);

-- name: create_plan()
CREATE TEMPORARY TABLE plan (
    id bigint, at bigint, msg_id bigint, tenant_id integer, application_id integer, signature_id integer,
    signature text, class text, charge_on text, price bigint, address text, units integer, status text,
    channels integer[], tries integer, delay integer, trouble float8,
    amount bigint, is_open boolean, is_accepted boolean, is_charged boolean, done_at bigint
) ON COMMIT DROP;

-- name: plan(since, until, count, now, rare_every, earlier)
-- One row a message, with its whole fate. The first applications are much the largest, and the last is tiny.
WITH lists AS (
    SELECT ARRAY(SELECT a.id FROM applications a JOIN tenants t ON t.id = tenant_id WHERE t.name LIKE 'history %'
                 ORDER BY a.id) AS applications,
           ARRAY(SELECT id FROM channels WHERE name LIKE 'history %' ORDER BY id) AS channels
), dice AS MATERIALIZED (
    SELECT n, :since::bigint + ((:until::bigint - :since) * (n + random()) / (:count::integer + 1))::bigint AS at,
           applications[CASE WHEN (n + :earlier::bigint) % :rare_every::bigint = 0 THEN cardinality(applications)
                             ELSE floor(power(cardinality(applications), power(random(), 1.5)))::integer END] AS application_id,
           channels, 1 + floor(power(random(), 2) * (cardinality(channels) - 1))::integer AS way,
           random() AS fate, random() AS length, random() AS failover, random() AS trouble,
           (800 + 30000 * power(random(), 6))::integer AS delay, floor(power(random(), 2) * 2e7)::bigint AS handset
    FROM lists, generate_series(0, :count - 1) n
), fates AS MATERIALIZED (
    SELECT *, CASE WHEN length < 0.9 THEN 1 WHEN length < 0.98 THEN 2 ELSE 3 END AS units,
           to_char(moment(at + 28800000) AT TIME ZONE 'UTC', 'MMDDHH24MISS')::bigint AS stamp,
           CASE WHEN fate < 0.93 THEN 'delivered' WHEN fate < 0.97 THEN 'undelivered'
                WHEN fate < 0.985 THEN 'rejected' WHEN fate < 0.99 THEN 'submit_failed'
                WHEN fate < 0.998 THEN CASE WHEN at > :now::bigint - 172800000 THEN 'submitted' ELSE 'timeout' END
                ELSE CASE WHEN at > :now - 172800000 THEN 'queued' ELSE 'expired' END END AS status
    FROM dice
)
INSERT INTO plan
SELECT first_id(at) | ((n & 65535) << 6) | 63, at,
       (stamp / 100000000 << 60) | (stamp / 1000000 % 100 << 55) | (stamp / 10000 % 100 << 50) | (stamp / 100 % 100 << 44)
           | (stamp % 100 << 38) | (63::bigint << 26) | (at % 1000 << 16) | (n & 65535),
       a.tenant_id, a.id, s.id, s.name, a.message_class, a.charge_on, a.price,
       (13900000000 + handset)::text, units, f.status,
       -- The last channel never carries a message to its end: it is only tried before a failover.
       CASE WHEN tries < 2 THEN ARRAY[channels[way]] WHEN failover < 0.0001 THEN ARRAY[channels[cardinality(channels)], channels[way]]
            ELSE ARRAY[channels[way % (cardinality(channels) - 1) + 1], channels[way]] END,
       tries, delay, trouble, CASE WHEN f.status = 'rejected' THEN 0 ELSE units * a.price END,
       f.status IN ('submitted', 'queued'), is_accepted, is_accepted AND a.charge_on <> 'delivery',
       at + CASE f.status WHEN 'rejected' THEN 0 WHEN 'timeout' THEN 172800000 WHEN 'expired' THEN 600000 ELSE delay END
FROM fates f JOIN applications a ON a.id = f.application_id JOIN signatures s ON s.application_id = a.id, LATERAL (
    SELECT CASE WHEN f.status IN ('rejected', 'queued', 'expired') THEN 0 WHEN failover < 0.03 THEN 2 ELSE 1 END AS tries,
           f.status IN ('delivered', 'undelivered', 'timeout', 'submitted') AS is_accepted
) x ORDER BY n;

-- name: write_facts()
-- A third of marketing has its signature's link.
INSERT INTO messages
SELECT id, msg_id, amount, at, at + 259200000, tenant_id, application_id, signature_id, NULL, 1, (id >> 6) & 2147483647,
       units, 8, false, 'cmpp', class, charge_on, address,
       signature || CASE class WHEN 'otp' THEN '您的验证码是' WHEN 'notice' THEN '您的订单已发货，单号' ELSE '会员日全场五折，券码' END
           || lpad((trouble * 999999)::integer::text, 6, '0') || repeat('，详情请登录官方应用查看，感谢您的支持', (units - 1) * 4),
       'SMS', '', '', 'mobile', NULL, 1, NULL, NULL, NULL,
       CASE WHEN class = 'marketing' AND trouble < 0.33 THEN (SELECT min(id) FROM links l WHERE l.signature_id = plan.signature_id) END
FROM plan;

INSERT INTO attempts
SELECT id, at + 5 + (n - 1) * 100, 300, channels[n], n, units, 'acceptance', '10690000'
FROM plan, generate_series(1, tries) n;

-- A first attempt of two is refused.
INSERT INTO answers
SELECT id, at + 8 + (n - 1) * 100, at + 40 + (n - 1) * 100, CASE WHEN taken THEN id - 63 + part END,
       ((id >> 6) & 1073741823) + part, CASE WHEN taken THEN 0 ELSE 9 END,
       CASE WHEN taken AND is_charged AND part = units THEN amount END, channels[n], n, part,
       CASE WHEN taken THEN 'accepted' ELSE 'refused' END
FROM plan, generate_series(1, tries) n, generate_series(1, units) part, LATERAL (SELECT is_accepted AND n = tries) x (taken);

INSERT INTO receipts
SELECT id, done_at, id - 63 + part, channels[tries], tries, part,
       CASE status WHEN 'delivered' THEN 'DELIVRD' ELSE 'MK:0001' END, ''
FROM plan, generate_series(1, units) part WHERE status IN ('delivered', 'undelivered');

INSERT INTO outcomes
SELECT id, done_at, amount, tenant_id, application_id, CASE WHEN status <> 'rejected' THEN channels[greatest(tries, 1)] END,
       1, tries, status,
       CASE status WHEN 'delivered' THEN 'DELIVRD' WHEN 'undelivered' THEN 'MK:0001' WHEN 'rejected' THEN 'BLOCKED'
                   WHEN 'submit_failed' THEN 'SUBFAIL' WHEN 'timeout' THEN 'TIMEOUT' ELSE 'EXPIRED' END,
       CASE WHEN status = 'rejected' THEN 'none' WHEN status = 'delivered' THEN 'charged'
            WHEN is_charged THEN 'refunded' ELSE 'released' END,
       CASE WHEN status = 'rejected' THEN NULL WHEN status = 'delivered' THEN CASE WHEN NOT is_charged THEN 'charge' END
            WHEN is_charged THEN 'refund' ELSE 'release' END,
       CASE status WHEN 'undelivered' THEN 'the carrier reported MK:0001' WHEN 'rejected' THEN 'the number is blocked'
                   WHEN 'submit_failed' THEN 'the carrier refused it with result 9'
                   WHEN 'timeout' THEN 'no final receipt came in time'
                   WHEN 'expired' THEN 'its validity ended before it could be sent' END
FROM plan WHERE NOT is_open;

INSERT INTO outbox
SELECT id, application_id, false, CASE status WHEN 'queued' THEN 'waiting' ELSE 'sent' END, status,
       channels[greatest(tries, 1)], at + 259200000, CASE WHEN is_charged THEN 'charged' ELSE 'frozen' END, tries, 0,
       CASE WHEN tries > 0 THEN (1 << units) - 1 ELSE 0 END, 0, 0, CASE WHEN tries = 2 THEN ARRAY[channels[1]] END
FROM plan WHERE is_open;

-- Most receipts are confirmed at once, some at the second try, and a few are still owed.
INSERT INTO delivery_attempts
SELECT id, first_id(done_at) | (id & 4194303), msg_id, done_at + n * 5, done_at + n * 5 + 3, (id >> 6) & 2147483647,
       CASE WHEN last THEN 0 END, 1, n, CASE WHEN last THEN 'confirmed' ELSE 'unanswered' END, last
FROM plan, generate_series(1, 1 + (trouble < 0.005)::integer) n, LATERAL (SELECT n = 2 OR trouble >= 0.005) x (last)
WHERE NOT is_open AND trouble < 0.9995;

INSERT INTO deliveries (id, application_id, subject_id, msg_id, address, src_id, service_id, retry, stat, done_at)
SELECT first_id(done_at) | (id & 4194303), p.application_id, id, msg_id, address, '', 'SMS', true,
       (SELECT stat FROM outcomes WHERE message_id = id), done_at
FROM plan p WHERE NOT is_open AND trouble >= 0.9995;

INSERT INTO uplinks (id, carrier_id, channel_id, address, dest_id, service_id, fmt, udhi, content, text, parts, missing,
                     status, candidates, hints, tenant_id, application_id, message_id, customer_src_id, customer_service_id)
SELECT first_id(done_at + 9000) | (id & 4194303) - 1, id, channels[tries], address, '10690000', 'SMS', 8, false,
       '\x65365230', '收到', 1, 0, 'matched', '{}', '{}', tenant_id, application_id, id, '', 'SMS'
FROM plan WHERE status = 'delivered' AND trouble BETWEEN 0.5 AND 0.503;

INSERT INTO daily_totals
SELECT application_id, day_of(at), 'SMS', tenant_id, count(*), count(*), count(*) FILTER (WHERE status = 'delivered'),
       count(*) FILTER (WHERE status <> 'delivered' AND NOT is_open), 0,
       sum(amount * (is_open AND NOT is_charged)::integer),
       sum(amount * (status = 'delivered' OR is_open AND is_charged)::integer)
FROM plan GROUP BY 1, 2, 4;

-- name: settle_accounts()
-- Each morning a tenant pays for the day.
INSERT INTO recharges (tenant_id, amount, cash_after, at, actor, note)
SELECT d.tenant_id, sum(spent), cash + sum(spent), moment(day_start(day)), 'history', ''
FROM daily_totals d JOIN tenants t ON t.id = d.tenant_id JOIN accounts a ON a.tenant_id = t.id
WHERE t.name LIKE 'history %' GROUP BY d.tenant_id, day, cash HAVING sum(spent) > 0 ORDER BY day;
UPDATE accounts a SET frozen = (SELECT coalesce(sum(frozen), 0) FROM daily_totals WHERE tenant_id = a.tenant_id)
FROM tenants t WHERE t.id = a.tenant_id AND t.name LIKE 'history %';
