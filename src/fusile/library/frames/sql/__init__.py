"""SQL. `subset` and `planning` give DAPHNE's queries their meaning; `binding` hands the others to DuckDB."""
