"""Schedules kernels for devices: the strategies, and the transforms that make blocks and threads."""
