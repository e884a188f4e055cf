"""The panes of a comparison, their ground truth, agreement and figures."""
