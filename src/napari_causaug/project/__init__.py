"""What users store: datasets, projects, settings, prepared slices and style sets."""
