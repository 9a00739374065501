"""Several nodes on one PostgreSQL, Redis and MinIO."""
