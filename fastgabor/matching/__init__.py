"""The ways of scoring faces against one another, and the choice among them."""
