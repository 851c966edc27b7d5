"""Runs compiled kernels on CUDA GPUs and OpenCL devices. See docs/devices.md."""
