/* The `reload` operation. */

#include "ops/operations.h"

static int start(struct request *request, struct error *err)
{
    (void)err;
    const struct services *services = request->context;
    services->reload(services->reload_context, request);
    return 0;
}

const struct operation reload_operation = {
    .name = "reload",
    .fields = (const struct field[]){{0}},
    .privileged = true,
    .start = start,
};
