/* Finds out at run time which variants this CPU can run. */
#include "core.h"

extern const fg_variant fg_baseline, fg_avx2, fg_avx512;

const fg_variant *fg_variant_at(int index)
{
    const fg_variant *usable[3];
    int count = 0;
#if defined(__x86_64__)
    __builtin_cpu_init();
    const int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        usable[count++] = &fg_avx512;
    if (avx2)
        usable[count++] = &fg_avx2;
#endif
    usable[count++] = &fg_baseline;
    return index >= 0 && index < count ? usable[index] : NULL;
}
