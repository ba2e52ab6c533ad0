/* Preloaded into a daemon, this moves its clocks. The file that TANHD_TEST_CLOCK names holds two
 * 64-bit numbers: the nanoseconds to add to the wall clock, and to the monotonic one. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000

static const volatile int64_t *shifts;

__attribute__((constructor)) static void map_shifts(void)
{
    const char *path = getenv("TANHD_TEST_CLOCK");
    const int fd = path ? open(path, O_RDONLY) : -1;
    void *mapped = mmap(NULL, 2 * sizeof *shifts, PROT_READ, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    shifts = mapped;
}

int clock_gettime(clockid_t clock, struct timespec *time) // NOLINT(readability-inconsistent-*)
{
    const int result = (int)syscall(SYS_clock_gettime, clock, time);
    const int is_monotonic = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE;
    if (result == 0 && shifts && (is_monotonic || clock == CLOCK_REALTIME)) {
        const int64_t shifted = time->tv_sec * BILLION + time->tv_nsec + shifts[is_monotonic];
        *time = (struct timespec){shifted / BILLION, shifted % BILLION};
    }
    return result;
}
