"""Ways to learn a segmenter, one file each. The table is `project.catalog`."""
