"""A cohort's results: measurements, tables and the report."""
