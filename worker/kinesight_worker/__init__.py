"""Teachers, backbones and the pipeline that runs them on a video."""

import kinesight  # noqa: F401  (switches off telemetry before any dependency loads)
