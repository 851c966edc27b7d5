"""Matrices and frames in files. `describing`, `reading` and `writing` choose the format by the extension."""
