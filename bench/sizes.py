"""Whether the benchmarks run at full size, or tiny, which only shows that they still work."""

#: Set by `--tiny`, before any benchmark is imported.
tiny = False


def size(full, small):
    """One of two sizes or counts."""
    return small if tiny else full


def shrunk(stack):
    """A stack (n, H, W), or for a tiny run a corner of its first two images."""
    return stack[:2, :100, :100].copy() if tiny else stack
