"""`scipy.sparse`, and the `numpy.matrix` that its older classes give. Each module adds its rules on import."""
