"""Each thing that a user does, written once. It prints nothing, and reports through a callback."""

import kinesight  # noqa: F401  (switches off telemetry before any dependency loads)
