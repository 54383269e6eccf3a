"""One module per group of commands, each with a Typer `app`. Heavy imports stay in functions."""
