/* The state folder: locking it, and opening the store in it.
 *
 * Linux makes a disk read-only when it finds errors there. tanhd then starts all the same, on a
 * *stand-in*: a store beside the socket, which has the models that served and takes no sample. */
#ifndef APP_STATE_FOLDER_H
#define APP_STATE_FOLDER_H

#include "config/settings.h"
#include "store/store.h"

/* Start from {0}. */
struct state_folder {
    char *path;
    char *stand_in;       /* Its folder, or NULL unless `path` is read-only. */
    struct error refusal; /* Why that takes no sample. */
    bool is_locked;
    int lock;
};

/* Returns a store that the caller closes before it releases the folder, or NULL. */
struct store *state_folder_open(struct state_folder *folder, const struct settings *settings,
                                struct error *err);
void state_folder_release(struct state_folder *folder); /* After a failure too. */

bool state_folder_is_read_only(const struct state_folder *folder); /* As it is now. */

#endif
