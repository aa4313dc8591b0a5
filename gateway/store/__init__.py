"""SQLite or PostgreSQL, through SQLAlchemy Core. Each process has one writer, which commits in groups."""
