/* What every command of tanhctl shares: its table entry, the global options, and how it prints and
 * ends. To add a command, define a struct command in a file of its own and list it in main.c.
 * arguments.h reads its arguments, and remote.h asks the daemon. */
#ifndef COMMANDS_COMMAND_H
#define COMMANDS_COMMAND_H

#include <stdbool.h>

#include <jansson.h>

#include "base/error.h"

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2, /* Or a bad configuration. */
};

/* Starts a line of progress on a terminal afresh. */
#define CTL_CLEAR_LINE "\r\033[K"

struct command;

struct ctl {
    const struct command *command;
    const char *socket;
    bool json; /* Print the result, or the error, as one JSON object on standard output. */
};

struct command {
    const char *name;
    const char *arguments; /* "MODEL [NAME=VALUE...]" */
    const char *summary;   /* One line in the list of commands. */
    const char *help;      /* Options and examples, each line ending in a newline. Optional. */

    /* Returns the exit status. argv[0] is "tanhctl NAME", getopt_long() is ready to start, and
     * --json and --help have been taken out. */
    int (*run)(const struct ctl *ctl, int argc, char **argv);
};

/* Reports the error, and returns EXIT_USAGE for ERROR_CONFIG and EXIT_FAILED otherwise. */
int ctl_fail(const struct ctl *ctl, const struct error *err);

/* Reports a mistake in the arguments, with the command's usage, and returns EXIT_USAGE. */
int ctl_usage(const struct ctl *ctl, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same, after getopt_long() has itself said what is wrong. */
int ctl_bad_option(const struct ctl *ctl);

/* Prints a borrowed object as one line, and returns the exit status. */
int ctl_print_json(json_t *result);

/* Print one line, adding the newline, with control characters made harmless: a result on standard
 * output, or a remark on standard error. */
void ctl_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void ctl_remark(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Where commands that train keep compiled GPU kernels, since the state folder is the daemon's
 * alone: the user's own cache folder, in static memory, or NULL if the user has no home. */
const char *user_kernel_cache(void);

#endif
