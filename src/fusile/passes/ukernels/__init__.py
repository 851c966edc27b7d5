"""Lowers the products that fusion has left to the `ukernel` dialect."""
