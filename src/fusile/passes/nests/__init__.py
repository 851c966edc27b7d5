"""The `nests` stage: reorders the trips of the user's loops. Each element keeps its order of operations."""
