/* Builds the parts of the daemon and joins them, reloads their settings, and stops them in order.
 */
#ifndef APP_DAEMON_H
#define APP_DAEMON_H

#include "config/settings.h"

/* Serves until SIGTERM or SIGINT, and then returns 0 with everything committed. Takes over
 * `settings`, which were read from `config_path`. Fails only while starting. */
int daemon_run(const char *config_path, struct settings *settings, struct error *err);

#endif
