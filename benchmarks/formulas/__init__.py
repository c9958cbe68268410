"""What `automl-bench study formula` needs: its laws, its draw of tables, and the models that it compares."""
