"""The transformations that `transform` scripts apply to kernels, and their interpreter."""
