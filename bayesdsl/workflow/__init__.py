"""What refits a model: diagnosis, cross-validation and calibration."""
