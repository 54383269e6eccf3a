"""Fits a model from the features in the store. It never reads a video."""

import kinesight  # noqa: F401  (switches off telemetry before any dependency loads)
