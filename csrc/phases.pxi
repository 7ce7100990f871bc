# The phases of responses that a user already has.

def turns(Variant variant not None, const double[::1] parts, double[::1] out):
    """Write each phase over 2 pi. `parts` has the real and the imaginary part of each in turn."""
    cdef ptrdiff_t count = out.shape[0]
    require(count > 0 and count % FG_MAX_LANES == 0 and parts.shape[0] == 2 * count, "parts")
    with nogil:
        variant.loops.turns_of(&parts[0], count, &out[0])
