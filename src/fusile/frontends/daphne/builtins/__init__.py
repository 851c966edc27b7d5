"""The built-in functions. `registry.MODULES` says which module holds each."""
