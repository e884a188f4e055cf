"""Published model weights: their specification, local cache and download."""
