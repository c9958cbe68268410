"""The parts of the ADS study."""
