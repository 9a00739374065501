-- name: all_words()
SELECT ARRAY(SELECT word FROM sensitive_words);

-- name: count_words()
SELECT count(*) FROM sensitive_words;

-- name: add_words(words)
WITH added AS (INSERT INTO sensitive_words (word) SELECT unnest(:words::text[]) ON CONFLICT DO NOTHING RETURNING word)
SELECT ARRAY(TABLE added);

-- name: remove_words(words)
WITH removed AS (DELETE FROM sensitive_words USING unnest(:words::text[]) w WHERE word = w RETURNING word)
SELECT ARRAY(TABLE removed);

-- name: block(numbers, application_id, reason)
WITH added AS (
    INSERT INTO blocked_numbers (number, application_id, reason)
    SELECT unnest(:numbers::bigint[]), :application_id, :reason ON CONFLICT DO NOTHING RETURNING 1
) SELECT count(*) FROM added;

-- name: unblock(numbers, application_id)
WITH removed AS (
    DELETE FROM blocked_numbers USING unnest(:numbers::bigint[]) n
    WHERE list_shard(number) = list_shard(n) AND number = n
      AND coalesce(application_id, 0) = coalesce(:application_id, 0)
    RETURNING 1
) SELECT count(*) FROM removed;

-- name: blocked_shards(shards)
SELECT shard, (
    SELECT string_agg(list_entry(number, tag), '')
    FROM (SELECT number, coalesce(application_id, 0) AS tag FROM blocked_numbers
          WHERE list_shard(number) = shard ORDER BY 1, 2) sorted
) FROM unnest(:shards::integer[]) shard;
