"""Model downloads, with a consent dialog."""
