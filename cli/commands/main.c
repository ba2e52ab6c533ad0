/* tanhctl: the global options and the table of commands. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands/command.h"
#include "protocol/client.h"

extern const struct command status_command, channels_command, watch_command, write_command,
    import_command, predict_command, train_command, reload_command, export_command, history_command,
    rollback_command, pause_command, resume_command, adopt_command, dump_command, erase_command,
    mark_command, marks_command, unmark_command, alarms_command, ack_command, rebaseline_command,
    capture_command, backup_command, fleet_command, offer_command, withdraw_command;
extern const struct command rows_command, fit_command, backtest_command, doctor_command,
    bench_command, probe_command, suggest_command;

static const struct command *const daemon_commands[] = {
    &status_command,  &channels_command, &history_command,    &watch_command,
    &write_command,   &import_command,   &dump_command,       &erase_command,
    &mark_command,    &marks_command,    &unmark_command,     &alarms_command,
    &ack_command,     &capture_command,  &rebaseline_command, &backup_command,
    &predict_command, &train_command,    &rollback_command,   &pause_command,
    &resume_command,  &reload_command,   &export_command,     &adopt_command,
    &fleet_command,   &offer_command,    &withdraw_command,   NULL,
};

static const struct command *const offline_commands[] = {
    &suggest_command, &rows_command,   &fit_command,   &backtest_command,
    &probe_command,   &doctor_command, &bench_command, NULL,
};

static void list_commands(const char *title, const struct command *const *commands)
{
    printf("\n%s\n", title);
    for (; *commands; commands++)
        printf("  %-11s %s\n", (*commands)->name, (*commands)->summary);
}

static int print_overview(void)
{
    puts("usage: tanhctl [-s SOCKET] [--json] COMMAND [ARGUMENT...]");
    list_commands("With a running daemon:", daemon_commands);
    list_commands("Without one:", offline_commands);
    puts("\nOptions:\n"
         "  -s, --socket PATH  the daemon's socket; else $TANHD_SOCKET, else " CLIENT_DEFAULT_SOCKET
         "\n"
         "      --json         print the result as one JSON object\n"
         "  -h, --help         this text or, after a command, that command's\n"
         "      --version\n\n"
         "Exit status: 0 done, 1 failed, 2 bad usage or configuration.");
    return EXIT_DONE;
}

static int print_help(const struct command *command)
{
    printf("usage: tanhctl %s %s\n\n%s\n", command->name, command->arguments, command->summary);
    if (command->help)
        printf("\n%s", command->help);
    return EXIT_DONE;
}

static const struct command *find_in(const struct command *const *commands, const char *name)
{
    while (*commands && strcmp((*commands)->name, name) != 0)
        commands++;
    return *commands;
}

/* Takes every `flag` before a "--" out of the arguments, and says whether there was one. */
static bool take_flag(int *argc, char **argv, const char *flag)
{
    int kept = 1;
    bool in_options = true;
    for (int i = 1; i < *argc; i++) {
        in_options = in_options && strcmp(argv[i], "--") != 0;
        if (!in_options || strcmp(argv[i], flag) != 0)
            argv[kept++] = argv[i];
    }
    const bool found = kept < *argc;
    argv[kept] = NULL;
    *argc = kept;
    return found;
}

static int run_command(struct ctl *ctl, int argc, char **argv)
{
    ctl->json |= take_flag(&argc, argv, "--json");
    ctl->command = find_in(daemon_commands, argv[0]);
    if (!ctl->command)
        ctl->command = find_in(offline_commands, argv[0]);
    if (!ctl->command)
        return ctl_usage(ctl, "no command \"%s\"", argv[0]);
    if (take_flag(&argc, argv, "--help") || take_flag(&argc, argv, "-h"))
        return print_help(ctl->command);

    static char name[64];
    snprintf(name, sizeof name, "tanhctl %s", ctl->command->name);
    argv[0] = name;
    optind = 0;
    return ctl->command->run(ctl, argc, argv);
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    struct ctl ctl = {.socket = client_default_socket()};
    for (int option; (option = getopt_long(argc, argv, "+s:h", options, NULL)) != -1;) {
        switch (option) {
        case 's':
            ctl.socket = optarg;
            break;
        case 'j':
            ctl.json = true;
            break;
        case 'h':
            return print_overview();
        case 'v':
            puts("tanhctl " TANHD_VERSION);
            return EXIT_DONE;
        default:
            return ctl_bad_option(&ctl);
        }
    }
    if (optind == argc)
        return ctl_usage(&ctl, "name a command");
    return run_command(&ctl, argc - optind, argv + optind);
}

int main(int argc, char **argv)
{
    /* With one of these closed, the socket would take its number and get what is printed there. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    const int status = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    ctl_remark("tanhctl: write the output: %s", strerror(errno));
    return EXIT_FAILED;
}
