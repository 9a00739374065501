-- name: read_signatures(id)
SELECT s.*, t.name || '/' || a.name || '/' || s.name AS label
FROM signatures s JOIN applications a ON a.id = s.application_id JOIN tenants t ON t.id = a.tenant_id
WHERE s.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: signature_ids(application_id)
SELECT name, id FROM signatures WHERE application_id = :application_id;

-- name: read_templates(id)
SELECT m.*, t.name || '/' || a.name || '/' || m.name AS label
FROM templates m JOIN applications a ON a.id = m.application_id JOIN tenants t ON t.id = a.tenant_id
WHERE m.id BETWEEN coalesce(:id, 0) AND coalesce(:id, 2147483647);

-- name: template_names(application_id)
SELECT ARRAY(SELECT name FROM templates WHERE application_id = :application_id);

-- name: add_templates(application_id, rows)
INSERT INTO templates (application_id, signature_id, name, status, content, message_class)
SELECT :application_id, r.* FROM jsonb_to_recordset(:rows)
    AS r (signature_id integer, name text, status text, content text, class text)
RETURNING name, id;

-- name: approved_content(application_ids)
SELECT s.application_id, s.name, s.id, s.extension::text,
       ARRAY(SELECT (t.id, t.name, t.message_class::text, t.content) FROM templates t
             WHERE t.application_id = s.application_id AND t.signature_id = s.id AND t.status = 'approved'
             ORDER BY t.id)
FROM signatures s WHERE s.application_id = ANY (:application_ids) AND s.status = 'approved';
