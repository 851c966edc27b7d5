"""Compiles functions and models ahead of time, into libraries that need neither CPython nor LLVM.

A *subject* is a function or a model with its examples (`subjects`). Each example gets several programs
(`programs`), and each program is built for every *level* of CPU, such as `avx2`. An *attempt* runs one
program if it fits the call (`attempts`). An *entry* is the C function that tries a subject's attempts in
turn (`entries`). `objects` makes the object files of all that, and `api` links them.
"""
