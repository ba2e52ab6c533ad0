#include "evaluate/deployment.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define IS_PINNED " is pinned until \"resume\""

bool deployment_admits(const struct deployment *deployment, struct verdict *verdict)
{
    if (!deployment->pinned)
        return true;
    verdict->outcome = VERDICT_REFUSED;
    snprintf(verdict->reason, sizeof verdict->reason, "version %" PRId64 IS_PINNED,
             deployment->serving);
    return false;
}

bool deployment_was_pinned(const struct verdict *verdict)
{
    return strstr(verdict->reason, IS_PINNED) != NULL;
}

void deployment_promote(struct deployment *deployment, int64_t version, bool is_in_doubt)
{
    if (!is_in_doubt)
        deployment->predecessor = deployment->serving;
    deployment->serving = version;
}

void deployment_roll_back(struct deployment *deployment, int64_t version, bool by_operator)
{
    deployment->serving = version;
    deployment->predecessor = 0;
    deployment->pinned = by_operator;
}
