/* The trainer process: tanhd, started again by itself to run rounds. */
#ifndef TRAINER_WORKER_H
#define TRAINER_WORKER_H

#include "base/error.h"

/* Takes the process over and works through the daemon's orders until it hangs up. Fails only if
 * no daemon started this process. */
int worker_run(struct error *err);

#endif
