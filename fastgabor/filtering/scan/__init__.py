"""Plans a scan of a bank over a stack of images, and drives it."""
