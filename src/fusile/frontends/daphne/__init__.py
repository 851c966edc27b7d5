"""The DaphneDSL front end."""
