"""Reads SQL with sqlglot, checks it against the views and makes a plan of it."""
