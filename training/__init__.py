"""Scripts that rebuild the networks in `resources`. They need torch, which the product itself never imports."""

import os

# The exporter imports onnxruntime, whose telemetry is on unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
