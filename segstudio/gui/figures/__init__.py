"""The dialog that composes a figure from the panes, the references and the open plots."""
