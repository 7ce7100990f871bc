"""From files and arrays to prepared grey images."""
