"""Reads stored features into the arrays that a model is fitted to."""
