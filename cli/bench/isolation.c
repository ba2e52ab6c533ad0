#include "bench/isolation.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 120

enum isolation_end isolate(void (*work)(void *data), void *data, size_t size)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return ISOLATION_NOT_STARTED;
    memcpy(shared, data, size);
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_SECONDS);
        work(shared);
        _exit(0);
    }
    int status = 0;
    const int has_run = child > 0 && waitpid(child, &status, 0) == child;
    memcpy(data, shared, size);
    munmap(shared, size);
    if (!has_run)
        return ISOLATION_NOT_STARTED;
    if (status == 0)
        return ISOLATION_RETURNED;
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? ISOLATION_HUNG : ISOLATION_CRASHED;
}
