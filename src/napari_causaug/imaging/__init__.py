"""Scans, masks and their geometry: file formats, slicing and measures."""
