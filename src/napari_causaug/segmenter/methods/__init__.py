"""Ways to learn a segmenter, one file each. `plan.catalog` registers them."""
