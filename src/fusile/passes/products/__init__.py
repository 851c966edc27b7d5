"""The rewrites of the `represent` stage."""
