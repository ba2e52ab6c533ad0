/* Stands in for the daemon, so that a test decides what a follower is sent, and when. */
#ifndef TESTS_PUBLISHER_H
#define TESTS_PUBLISHER_H

#include <sys/un.h>

#include "protocol/client.h"

struct publisher {
    char folder[32];
    struct sockaddr_un address;
    int listener;
    struct stream stream;
};

/* Chooses a path, where nobody listens yet. */
void publisher_open(struct publisher *publisher);
void publisher_close(struct publisher *publisher);

void publisher_listen(struct publisher *publisher, int backlog);

/* Hangs up on any follower, waits for one to subscribe to the model "m", and sends it `reply`. */
void publisher_accept(struct publisher *publisher, const char *reply);

void publisher_send(struct publisher *publisher, const char *line);

/* Sends a version that predicts y = number * (first + 10 * second) and z = -y from two features. */
void publisher_send_version(struct publisher *publisher, int number, const char *first,
                            const char *second);

#endif
