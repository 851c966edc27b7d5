"""The passes for a program whose target is a device."""
