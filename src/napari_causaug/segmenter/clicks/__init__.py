"""Training the click model, which finds any structure that a user points at."""
