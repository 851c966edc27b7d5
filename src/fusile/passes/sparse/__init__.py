"""What the `represent` and `fuse` stages do with sparse statements."""
