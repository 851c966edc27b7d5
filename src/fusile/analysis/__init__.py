"""Questions that passes ask of a program: effects, aliasing, liveness, dependence and costs."""
