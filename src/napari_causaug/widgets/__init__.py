"""The napari side: panels, reader, writer and sample data."""
