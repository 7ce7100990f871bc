"""Face recognisers, their galleries and their model file."""
