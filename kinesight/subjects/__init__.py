"""Finds and follows each person, animal or machine in a video."""
