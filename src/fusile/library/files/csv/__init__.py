"""CSV, both as DAPHNE writes it and as people save it. The parsers are PyArrow's, DuckDB's and Python's."""
