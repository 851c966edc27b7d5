"""What compiled programs call while they run: files, frames, SQL and DaphneDSL's built-ins."""
