"""Data tiling on a CPU: folds constants, packs weights, and fuses what follows a product into its tiles."""
