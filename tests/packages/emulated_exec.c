/* Preloaded into the arm64 daemon under qemu-user. The daemon starts its trainer by running itself
 * again, which a kernel without binfmt_misc cannot do, so this puts the emulator in front. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define EMULATOR "/usr/bin/qemu-aarch64"
#define MOST_ARGUMENTS 16

int execvp(const char *file, char *const arguments[])
{
    char program[PATH_MAX] = "";
    if (readlink(file, program, sizeof program - 1) < 0)
        return -1;
    char *emulated[MOST_ARGUMENTS + 2] = {EMULATOR, program};
    for (int i = 1; i < MOST_ARGUMENTS && arguments[i]; i++)
        emulated[i + 1] = arguments[i];
    unsetenv("LD_PRELOAD"); /* The emulator is a native program. It passes QEMU_SET_ENV on. */
    return execv(EMULATOR, emulated);
}
