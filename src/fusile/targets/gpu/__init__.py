"""Emits scheduled device kernels: one LLVM IR, which becomes PTX or OpenCL C, and Python to launch it."""
