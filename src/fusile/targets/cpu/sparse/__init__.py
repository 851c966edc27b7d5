"""The routines that run the `sparse` dialect on one tile, written straight in LLVM IR."""
