/* Where commands that train keep compiled GPU kernels. The state folder is the daemon's alone. */
#ifndef COMMANDS_KERNEL_CACHE_H
#define COMMANDS_KERNEL_CACHE_H

/* The user's own cache folder, in static memory; or NULL if the user has no home. */
const char *user_kernel_cache(void);

#endif
