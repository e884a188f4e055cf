"""The widgets of the Annotate workspace."""
