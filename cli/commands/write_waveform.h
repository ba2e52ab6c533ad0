/* tanhctl write --waveform: sends raw samples from a pipe or a file, for as long as they come. */
#ifndef COMMANDS_WRITE_WAVEFORM_H
#define COMMANDS_WRITE_WAVEFORM_H

#include <stdint.h>

#include "commands/command.h"

struct waveform_args {
    const char *names, *format; /* As the options give them. */
    const char *path;           /* Or "-". */
    bool has_time;              /* Without it, the samples are live. */
    int64_t time;
};

int write_waveform(const struct ctl *ctl, const struct waveform_args *args); /* The exit status. */

#endif
