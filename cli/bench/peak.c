#include "bench/peak.h"

#include <math.h>

#include "train/runner.h"

enum {
    ROUNDS = 2000000,
    TRIES = 15
};

/* Each issues independent multiply-adds of zeros, and returns how many. They are assembly, since
 * a compiler would drop them. */
#if defined(__x86_64__)
static double spin(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    long left = ROUNDS;
    __asm__ volatile("vzeroall\n"
                     "1: .irp sum, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n"
                     "vfmadd231ps %%ymm12, %%ymm13, %%ymm\\sum\n"
                     ".endr\n"
                     "dec %0\n"
                     "jnz 1b\n"
                     "vzeroupper"
                     : "+r"(left)
                     :
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    return 12.0 * 8 * ROUNDS;
}
#elif defined(__aarch64__)
static double spin(void)
{
    long left = ROUNDS;
    __asm__ volatile("movi v0.4s, 0\n"
                     "1: .irp sum, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"
                     "fmla v\\sum\\().4s, v0.4s, v0.4s\n"
                     ".endr\n"
                     "subs %0, %0, 1\n"
                     "b.ne 1b"
                     : "+r"(left)
                     :
                     : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24",
                       "v25", "v26", "v27", "v28", "v29", "v30", "v31");
    return 16.0 * 4 * ROUNDS;
}
#else
static double spin(void)
{
    return 0;
}
#endif

double peak_multiply_adds(void)
{
    double peak = 0;
    for (int i = 0; i < TRIES; i++) {
        const double start = runner_clock(), count = spin();
        peak = fmax(peak, count / (runner_clock() - start));
    }
    return peak;
}
