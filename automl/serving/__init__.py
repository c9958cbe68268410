"""A model behind MLflow's scoring protocol."""
