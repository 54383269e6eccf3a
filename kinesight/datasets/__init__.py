"""Labelled clips: reading them, checking them, and dividing them into groups and splits."""
