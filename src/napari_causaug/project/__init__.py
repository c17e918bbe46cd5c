"""What a user curates: cases, their masks and records, and the history of each."""
