"""A latent factor model for crossed keys, such as users and items. Its node is in game/learners/factors.py."""
