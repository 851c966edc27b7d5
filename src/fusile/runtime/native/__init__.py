"""Generates the native run time as LLVM IR. Imported only when the disk cache lacks it."""
