"""The dialogs that sweep and tune parameters."""
