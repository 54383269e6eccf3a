"""The `kinesight` command."""
