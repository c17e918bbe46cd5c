"""The plan and the settings: plain data."""
