"""What DaphneDSL scripts call while they run."""
