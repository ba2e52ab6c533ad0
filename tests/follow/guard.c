#include "guard.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "expect.h"

#ifdef SANITIZED

static void *run_guarded(void *context)
{
    struct guard *guard = context;
    guard->unguarded = "a sanitizer allocates, locks and calls the system by itself";
    guard->work(guard->context);
    return NULL;
}

#else

static _Thread_local struct guard *watching;

/* These stand in front of the C library's, for every library in the process. */
#define COUNT(counter) (void)(watching && watching->counter++)

#define ALLOCATOR(name, real, parameters, arguments)                                               \
    void *real parameters;                                                                         \
    void *name parameters                                                                          \
    {                                                                                              \
        COUNT(allocations);                                                                        \
        return real arguments;                                                                     \
    }
ALLOCATOR(malloc, __libc_malloc, (size_t size), (size))
ALLOCATOR(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(realloc, __libc_realloc, (void *memory, size_t size), (memory, size))
ALLOCATOR(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))

void __libc_free(void *memory);
void free(void *memory)
{
    COUNT(allocations);
    __libc_free(memory);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be put in them. */
#define LOCK(name, type)                                                                           \
    int name(type *lock)                                                                           \
    {                                                                                              \
        COUNT(locks);                                                                              \
        return ((int (*)(type *))dlsym(RTLD_NEXT, #name))(lock);                                   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
LOCK(pthread_mutex_lock, pthread_mutex_t)
LOCK(pthread_mutex_trylock, pthread_mutex_t)
LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
LOCK(pthread_spin_lock, pthread_spinlock_t)

static void on_system_call(int signal_number)
{
    (void)signal_number;
    COUNT(system_calls);
}

/* For this thread, for good. It may only return from the handler, and end. */
static int trap_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    return sigaction(SIGSYS, &(struct sigaction){.sa_handler = on_system_call}, NULL) ||
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static void *run_guarded(void *context)
{
    struct guard *guard = context;
    void *volatile first = malloc(1); /* Maps the thread's heap, while that is allowed. */
    free(first);
    if (trap_system_calls() != 0)
        guard->unguarded = "there is no seccomp here, as under an emulator";
    watching = guard;
    guard->work(guard->context);
    watching = NULL;
    syscall(SYS_exit, 0); /* Returning would tidy up, with other system calls. */
    return NULL;
}

#endif

void guard_start(struct guard *guard)
{
    assert_int_equal(pthread_create(&guard->thread, NULL, run_guarded, guard), 0);
}

void guard_join(struct guard *guard)
{
    assert_int_equal(pthread_join(guard->thread, NULL), 0);
}
