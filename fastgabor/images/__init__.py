"""From files and arrays to grey pixels."""
