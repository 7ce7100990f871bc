/* Finds out at run time which variants this CPU can run.
 *
 * It asks the CPU itself. __builtin_cpu_supports needs a run-time library that not every Clang
 * comes with. */
#include "loops/loops.h"

extern const fg_variant fg_baseline, fg_avx2, fg_avx512, fg_neon;

#if defined(__x86_64__)
#include <cpuid.h>

/* The registers that the operating system must save: those of AVX, and those of AVX-512 too. */
enum { AVX_STATE = 0x06, AVX512_STATE = 0xE6 };

static int has_all(unsigned found, unsigned wanted)
{
    return (found & wanted) == wanted;
}

/* Whether the system saves these registers, and the CPU has FMA and these bits of leaf 7. */
static int supports(unsigned state, unsigned features)
{
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA))
        return 0;
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if (!has_all(eax, state))
        return 0;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && has_all(ebx, features);
}
#endif

const fg_variant *fg_variant_at(int index)
{
    const fg_variant *usable[3];
    int count = 0;
#if defined(__x86_64__)
    if (supports(AVX512_STATE, bit_AVX2 | bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        usable[count++] = &fg_avx512;
    if (supports(AVX_STATE, bit_AVX2))
        usable[count++] = &fg_avx2;
#elif defined(__aarch64__)
    usable[count++] = &fg_neon;
#endif
    usable[count++] = &fg_baseline;
    return index >= 0 && index < count ? usable[index] : NULL;
}
