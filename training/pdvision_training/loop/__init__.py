"""The training loop, which every kind of model shares."""
