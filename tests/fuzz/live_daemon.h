/* A daemon on a thread of this process, with a trained model "m" of y from x and a trained
 * classifier "c" of mode from x. All that it opens lies in a temporary folder of its own. */
#ifndef FUZZ_LIVE_DAEMON_H
#define FUZZ_LIVE_DAEMON_H

/* The daemon starts its own program again as its trainer. Call this first: in that process it does
 * the trainer's work, and exits. */
void live_daemon_become_trainer(int argc, char **argv);

void live_daemon_start(void);
void live_daemon_stop(void); /* Removes the folder. */

/* Both are valid until it stops. The second is the file of "m" in base64. */
const char *live_daemon_socket(void);
const char *live_daemon_model(void);

#endif
