"""The stages that turn SQL into frame operations, and those into queries."""
