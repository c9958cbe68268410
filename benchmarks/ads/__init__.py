"""The parts of the study of ADS, which predicts hyperparameters from meta-features instead of tuning them."""
