"""The model file: its container, and what each format version holds."""
