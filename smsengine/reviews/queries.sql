-- name: record_decision(kind, subject_id, tenant_id, application_id, subject, content, status, reviewer, note)
WITH closed AS (
    UPDATE reviews SET status = :status, decided_at = now(), reviewer = :reviewer, note = :note
    WHERE kind = :kind AND subject_id = :subject_id AND status = 'pending' RETURNING id
), written AS (
    INSERT INTO reviews (kind, subject_id, tenant_id, application_id, subject, content, status, decided_at, reviewer, note)
    SELECT :kind, :subject_id, :tenant_id, :application_id, :subject, :content, :status, now(), :reviewer, :note
    WHERE NOT EXISTS (TABLE closed) RETURNING id
) TABLE closed UNION ALL TABLE written;

-- name: history(kind, subject_id)
SELECT * FROM reviews WHERE kind = :kind AND subject_id = :subject_id ORDER BY id DESC LIMIT 50;

-- name: is_certified(tenant_id)
SELECT certified FROM tenants WHERE id = :tenant_id;
