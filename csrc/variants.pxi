# The instruction sets, and the constants that Python shares with the loops.

#: The constants of loops/loops.h.
LANES = FG_MAX_LANES
MAX_ROWS = FG_MAX_ROWS
FLAT_ROWS = FG_FLAT_ROWS
MAX_RANK = FG_MAX_RANK
RADIX = FG_RADIX

cdef extern from *:
    """
    #ifndef FG_SOURCE_DIGEST
    #define FG_SOURCE_DIGEST 0
    #endif
    """
    const unsigned long long FG_SOURCE_DIGEST

#: Tells these sources from any others, whatever compiled them. setup.py works it out.
SOURCE_DIGEST = FG_SOURCE_DIGEST

#: The bytes of each struct that Python fills, which its records must match.
SIZES = {"pass": sizeof(fg_pass), "family": sizeof(fg_family), "kernel": sizeof(fg_kernel)}


@final
cdef class Variant:
    """The loops, compiled for one instruction set."""

    cdef const fg_variant *loops
    cdef readonly str name

    def __cinit__(self, int index):
        self.loops = fg_variant_at(index)
        require(self.loops != NULL, "variant")
        self.name = self.loops.name.decode()


def variants():
    """The variants that this CPU can run, fastest first."""
    cdef int count = 0
    while fg_variant_at(count) != NULL:
        count += 1
    return [Variant(index) for index in range(count)]
