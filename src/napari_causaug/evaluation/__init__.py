"""Scores, and reports on them."""
