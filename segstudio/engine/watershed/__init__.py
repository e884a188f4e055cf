"""The steps of the `watershed` method: sampling, calibration, and labelling the objects of one tile."""
