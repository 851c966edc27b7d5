"""Frames at run time: Arrow tables, relational plans, and the queries that DuckDB runs for them."""
