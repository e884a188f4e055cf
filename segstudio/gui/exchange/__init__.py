"""The dialogs for exporting, importing and batches."""
