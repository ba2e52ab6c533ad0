/* Puts settings into effect, at the start and on a reload. */
#ifndef SERVE_CONFIGURE_H
#define SERVE_CONFIGURE_H

#include "base/error.h"
#include "serve/call.h"
#include "serve/daemon.h"

/* Before the writer starts. Takes over `settings` if it succeeds. */
int configure_first(struct daemon *daemon, struct settings *settings, struct error *err);

/* Reads the file again, off the loop, and ends `call` if there is one. A failure changes nothing.
 */
void configure_reload(struct daemon *daemon, struct call *call);

void configure_release(struct daemon *daemon);

#endif
