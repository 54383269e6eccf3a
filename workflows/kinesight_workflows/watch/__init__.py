"""Watches many cameras in one process, raises alerts, and keeps events in the store."""
