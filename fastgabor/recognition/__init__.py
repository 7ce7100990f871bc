"""The gallery, the decision rule and the two recognisers."""
