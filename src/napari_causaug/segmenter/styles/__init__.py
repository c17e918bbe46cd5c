"""Instant styles: each changes a slice's appearance and leaves its mask true."""
