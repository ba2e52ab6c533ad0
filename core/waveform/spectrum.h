/* Coarse spectra of a waveform, for people to look at. */
#ifndef WAVEFORM_SPECTRUM_H
#define WAVEFORM_SPECTRUM_H

#include "waveform/spec.h"

#define SPECTRUM_COLUMNS 240

enum spectrum_kind {
    SPECTRUM_OF_SIGNAL,
    SPECTRUM_OF_ENVELOPE, /* That of the first such feature. */
    SPECTRUM_KINDS
};

/* Its columns are spaced by ratio. All zero is none. */
struct spectrum {
    struct band span;
    double density[SPECTRUM_COLUMNS]; /* The mean square in each hertz. */
};

#endif
