/* How libtanhd reports failure. It never prints and never exits. */
#ifndef TANHD_ERROR_H
#define TANHD_ERROR_H

#ifdef __cplusplus
extern "C" {
#endif

enum tanhd_code {
    TANHD_OK,
    TANHD_INVALID,     /* The arguments are wrong; no back end would take them. */
    TANHD_NO_MEMORY,   /* On the host or on the GPU. */
    TANHD_DECLINED,    /* The back end works, but this job is not for it. */
    TANHD_UNAVAILABLE, /* The back end's hardware, driver or libraries are missing or closed. */
    TANHD_FAULT,       /* The back end broke while at work. The GPU may need a new process. */
    TANHD_CORRUPT,     /* A model file is damaged, or is not one. */
    TANHD_TOO_NEW,     /* A model file needs a later release. */
};

#define TANHD_MESSAGE_SIZE 512

/* Filled in by a function that returns -1 or NULL, and left alone otherwise. */
struct tanhd_error {
    enum tanhd_code code;
    char message[TANHD_MESSAGE_SIZE]; /* One sentence: the cause and, if known, the remedy. */
};

#ifdef __cplusplus
}
#endif

#endif
