"""Counts distinct values with an engine that sizes itself from the job's limits."""

import duckdb

duckdb.sql("set enable_progress_bar = false")
print(duckdb.sql("select count(distinct hash(range) % 20000000) from range(30000000)").fetchone())
