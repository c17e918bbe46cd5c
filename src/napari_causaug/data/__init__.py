"""Datasets, their fingerprint, prepared slices and style sets."""
