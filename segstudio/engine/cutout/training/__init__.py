"""Training the built-in backend's network on simulated prompts."""
