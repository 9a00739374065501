-- What handsets wrote, joined and matched.
CREATE TABLE uplinks (
    id bigint PRIMARY KEY,          -- that of the first packet to arrive
    carrier_id bigint NOT NULL,
    channel_id integer NOT NULL,
    address text NOT NULL,
    dest_id text NOT NULL,          -- the number that was written to
    service_id text NOT NULL,
    fmt smallint NOT NULL,
    udhi boolean NOT NULL,          -- the content still opens with a UDH, which could not be read
    content bytea NOT NULL,
    text text,                      -- null if the content will not decode
    parts smallint NOT NULL,
    missing smallint NOT NULL,      -- parts that never came
    fault text,                     -- in words, why it is not whole or not text
    status text NOT NULL CHECK (status IN ('matched', 'claimed', 'ambiguous', 'unmatched')),
    candidates integer[] NOT NULL,  -- the applications that an ambiguous one may be meant for
    hints bigint[] NOT NULL,        -- recent messages to the handset, for whoever decides
    tenant_id integer,
    application_id integer,
    message_id bigint,              -- the message that it seems to answer
    customer_src_id text,           -- the number and the service as the application knows them
    customer_service_id text,
    msg_ids bigint[],               -- of its DELIVER packets; null if it was never owed over CMPP
    CHECK ((application_id IS NOT NULL) = (status IN ('matched', 'claimed')))
);
CREATE INDEX uplinks_by_application ON uplinks (application_id, id);
CREATE INDEX uplinks_by_address ON uplinks (address, id);
CREATE INDEX uplinks_unclaimed ON uplinks (id) WHERE application_id IS NULL;

-- Rows of uplink_parts that wait for the rest of their long message.
CREATE TABLE uplink_fragments (
    LIKE uplink_parts INCLUDING INDEXES,
    whole uuid NOT NULL             -- a hash of what the parts of one message share
);
CREATE INDEX uplink_fragments_by_whole ON uplink_fragments (whole);

-- A hash of each recent packet, by which a carrier's repeat is known.
CREATE TABLE uplink_fingerprints (
    fingerprint uuid PRIMARY KEY,
    id bigint NOT NULL
);
CREATE INDEX uplink_fingerprints_by_id ON uplink_fingerprints (id);
