-- Kinds of channel -----------------------------------------------------------------------------------------------

-- A cloud SMS vendor sends only its own templates. This says which of them stands for one of ours.
CREATE TABLE vendor_templates (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    channel_id integer NOT NULL REFERENCES channels,
    template_id integer NOT NULL REFERENCES templates,
    content text NOT NULL,              -- ours when it was mapped; once that is edited the mapping is not used
    code text NOT NULL,
    sign_name text NOT NULL,
    variables text[] NOT NULL,          -- "theirs=ours", in the vendor's order
    -- As the vendor last said. differs: it has approved a wording other than ours, which is in `reason`.
    status text NOT NULL CHECK (status IN ('pending', 'approved', 'rejected', 'differs')),
    reason text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (channel_id, template_id)
);
SELECT watch_configuration('vendor_templates', 'channels');

-- Editing a mapped template reloads the channels, which then leave that mapping out.
CREATE FUNCTION touch_vendor_templates() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE vendor_templates SET changed_at = now() WHERE template_id = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER touch_vendor_templates AFTER UPDATE OF content ON templates
    FOR EACH ROW WHEN (OLD.content <> NEW.content) EXECUTE FUNCTION touch_vendor_templates();

-- The in-app inbox. A row is written in the commit that ends its message as delivered.
CREATE TABLE inapp_messages (
    message_id bigint PRIMARY KEY,
    parent_id bigint,                   -- its notification
    tenant_id integer NOT NULL,
    application_id integer NOT NULL,
    recipient text NOT NULL,            -- the message's address: the tenant's own name for the person
    title text NOT NULL,
    body text NOT NULL,
    data jsonb NOT NULL,
    at bigint NOT NULL,
    read_at bigint
);
CREATE INDEX inapp_messages_by_recipient ON inapp_messages (tenant_id, recipient, message_id);
CREATE INDEX inapp_messages_unread ON inapp_messages (tenant_id, recipient, message_id) WHERE read_at IS NULL;
