"""An HTTP server for a model's predictions, which follows MLflow's scoring protocol."""
