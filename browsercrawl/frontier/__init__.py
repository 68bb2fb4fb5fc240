"""The frontier: a crawl's durable URL queue, in SQLite or PostgreSQL."""
