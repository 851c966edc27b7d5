"""What the compiler and the run time share: CPU descriptions and a thin layer over LLVM."""
