"""Which frames and motion a model is shown of a clip."""
