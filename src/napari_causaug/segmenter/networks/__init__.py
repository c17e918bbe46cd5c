"""Segmentation networks. Each maps slices to (logits, the features that InfoNCE compares)."""
