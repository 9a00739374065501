-- name: read_settings(id)
SELECT s.*, coalesce(t.name || coalesce('/' || a.name, ''), 'platform') AS label
FROM protection_settings s LEFT JOIN tenants t ON t.id = s.tenant_id LEFT JOIN applications a ON a.id = s.application_id
WHERE s.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647) AND t.archived_at IS NULL
ORDER BY t.name NULLS FIRST, a.name NULLS FIRST;

-- name: find_settings(tenant_id, application_id)
SELECT id FROM protection_settings
WHERE coalesce(tenant_id, 0) = coalesce(:tenant_id, 0) AND coalesce(application_id, 0) = coalesce(:application_id, 0);

-- name: remove_settings(id)
DELETE FROM protection_settings WHERE id = :id;

-- name: barred_shards(shards, application_id, signature)
-- One application's view of the blocklists (tag 0) and of the opt-outs from one signature (tag 1).
SELECT shard, (
    SELECT string_agg(list_entry(number, tag), '') FROM (
        SELECT number, 0 AS tag FROM blocked_numbers
        WHERE list_shard(number) = shard AND active AND coalesce(application_id, 0) IN (0, :application_id)
        UNION ALL
        SELECT number, 1 FROM opt_outs WHERE list_shard(number) = shard AND removed_at IS NULL AND brand_id = (
            SELECT b.id FROM brands b JOIN applications a USING (tenant_id)
            WHERE a.id = :application_id AND b.signature = :signature
        )
        ORDER BY 1, 2
    ) sorted
) FROM unnest(:shards::integer[]) shard;
