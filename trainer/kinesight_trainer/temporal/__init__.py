"""The temporal model, which learns from whole recordings."""
