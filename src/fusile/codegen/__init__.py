"""Per-kernel work: strategies, transforms, microkernels and vector math."""
