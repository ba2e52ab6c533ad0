/* Predicting inside your own program, from whichever version of a model the daemon serves.
 *
 * A thread of the follower's own receives each version and makes it ready. It reconnects for as
 * long as it takes, and meanwhile the last version goes on predicting. Link with libtanhd-follow.
 */
#ifndef TANHD_FOLLOW_H
#define TANHD_FOLLOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Columns go by name, so a change of the daemon's configuration cannot shift them under you. A
 * version that needs a feature which is not named here, or lacks one of the outputs, is passed
 * over. */
struct tanhd_follow_options {
    const char *socket; /* NULL for $TANHD_SOCKET, or else /run/tanhd/tanhd.sock. */
    const char *model;

    /* As `tanhctl rows` heads them, such as "AT" or "AT[-2]", in any order. A version may use
     * fewer. With `features = auto`, `tanhctl status MODEL` lists those of the serving version. */
    const char *const *features;
    size_t feature_count;

    /* Targets or, for their probabilities, a classifier's categories. A curve has such as
     * "power[+3]", three steps ahead, and its plain "power" is the farthest. */
    const char *const *outputs;
    size_t output_count;
};

struct tanhd_follower; /* Its thread does not survive fork(). */

/* Returns at once, whether or not the daemon runs, with a follower that the caller releases with
 * tanhd_follower_close(); or NULL. The options are copied. */
struct tanhd_follower *tanhd_follow(const struct tanhd_follow_options *options,
                                    struct tanhd_error *err);

/* Accepts NULL. No other call on the follower may be under way. */
void tanhd_follower_close(struct tanhd_follower *follower);

/* Waits until there is a version to predict with. Fails with TANHD_INVALID as soon as the first one
 * is passed over, and with TANHD_UNAVAILABLE after `milliseconds`. Following goes on either way. */
int tanhd_follower_wait(struct tanhd_follower *follower, unsigned milliseconds,
                        struct tanhd_error *err);

#define TANHD_NO_VERSION 0
#define TANHD_NOT_FINITE (-1) /* A result, or a feature in use. Equations take NaN as missing. */

/* Predicts with the newest version and returns its number; or returns one of the two above, and
 * leaves `outputs` alone. Both arrays are in the order of the options.
 *
 * It makes no allocation, lock or system call, and never waits for the other thread, also when the
 * version changes. Call it from one thread at a time. */
int64_t tanhd_follower_predict(struct tanhd_follower *follower, const double *features,
                               double *outputs);

struct tanhd_follower_status {
    bool connected;
    int64_t version;                  /* That the next prediction uses, or TANHD_NO_VERSION. */
    char problem[TANHD_MESSAGE_SIZE]; /* Why it may not be the one that is served, or "". */
};

/* For any thread. It takes a lock, so keep it out of a loop with a deadline. */
void tanhd_follower_status(struct tanhd_follower *follower, struct tanhd_follower_status *status);

#ifdef __cplusplus
}
#endif

#endif
