#if defined(__x86_64__)
#define LANES 8
#define REGISTERS 16
#define TARGET __attribute__((target("avx2,fma")))
#include "loops/variant.h"
DEFINE_VARIANT(avx2);
#endif
