"""Training methods: each turns a batch of slices into named losses."""
