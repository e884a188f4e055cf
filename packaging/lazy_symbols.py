"""Run-time hook of the Linux bundle: resolve native symbols on first call, so that libheif loads without x265."""

import os
import sys

sys.setdlopenflags(os.RTLD_LAZY)
