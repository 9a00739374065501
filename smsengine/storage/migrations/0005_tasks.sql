-- Tasks ----------------------------------------------------------------------------------------------------------

SELECT;

-- Money that is frozen for messages which do not exist yet.
CREATE VIEW reservations AS SELECT 0 AS tenant_id, 0::bigint AS amount WHERE false;
