"""The parts of the `nuclei` method. `training/nuclei` trains its network."""
