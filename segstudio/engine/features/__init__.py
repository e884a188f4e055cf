"""Per-pixel features: normalised intensities, colour spaces, filters, blobs and noise estimates."""
