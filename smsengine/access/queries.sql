-- name: lock_configuration()
SELECT lock_configuration();

-- name: record_changes(actor, changes)
INSERT INTO audit_log (actor, action, kind, subject_id, subject, detail)
SELECT :actor, c.* FROM jsonb_to_recordset(:changes)
    AS c (action text, kind text, subject_id integer, subject text, detail jsonb);

-- name: read_users(id)
SELECT u.*, u.name AS label, t.name AS tenant FROM users u LEFT JOIN tenants t ON t.id = u.tenant_id
WHERE u.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: find_tenant(name)
SELECT id FROM tenants WHERE name = :name;

-- name: has_admin(tenant_id)
-- Of that tenant, or for null of the platform.
SELECT EXISTS (SELECT FROM users WHERE role IN ('platform_admin', 'tenant_admin') AND status = 'active'
                                   AND tenant_id IS NOT DISTINCT FROM :tenant_id);

-- name: set_password(id, password_hash)
UPDATE users SET password_hash = :password_hash WHERE id = :id;
