"""The model file, and the way from a scan to its mask. Nothing here imports torch."""
