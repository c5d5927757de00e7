"""`fit`: from labelled clips to a calibrated model."""
