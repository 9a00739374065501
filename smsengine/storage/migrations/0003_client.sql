-- The client portal ----------------------------------------------------------------------------------------------

ALTER TABLE users ADD grants text[] NOT NULL DEFAULT '{}'  -- what a tenant_user may do
    CHECK (grants <@ '{messages,send,content,integrate,finance}' AND (grants = '{}' OR role = 'tenant_user'));

ALTER TABLE audit_log ADD tenant_id integer;  -- the actor's, whose own log shows the row
CREATE INDEX audit_log_by_tenant ON audit_log (tenant_id, id) WHERE tenant_id IS NOT NULL;
