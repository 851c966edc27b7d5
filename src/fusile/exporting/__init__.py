"""Compiles functions and models ahead of time, into libraries that need neither CPython nor LLVM."""
