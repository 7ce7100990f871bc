#if defined(__x86_64__)
#define LANES 16
#define REGISTERS 32
/* The tuning only schedules; GCC's generic one is slower on these loops. */
#define TARGET \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,tune=skylake-avx512")))
#include "loops/variant.h"
DEFINE_VARIANT(avx512);
#endif
