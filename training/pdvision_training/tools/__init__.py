"""Programs for the shipped data that no recipe makes. Run each with `python -m pdvision_training.tools.NAME`."""
