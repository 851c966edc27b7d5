"""Where programs run: as machine code, on a device, on a cluster, or in the reference interpreter."""
