"""One file per format. The table is in `napari_causaug.imaging.io`."""
