"""Networks, losses, methods and instant styles of the segmenter."""
