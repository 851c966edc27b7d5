"""Rules for `scipy.sparse`, and for the `numpy.matrix` that its older classes give."""
