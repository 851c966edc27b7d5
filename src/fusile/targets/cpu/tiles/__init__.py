"""Emits `ukernel.tiles` as kernels: `int32_t name(const int64_t *arguments, int64_t threads)`."""
