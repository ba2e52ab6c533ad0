#include "publish/page_waveform.h"

#include "report/html.h"
#include "report/spectrum_plot.h"

static void write_waveform(FILE *out, const struct status *status, const struct waveform_view *view)
{
    fputs("<section><h2>", out);
    html_text(out, view->name);
    html_element(out, "span class='note'", " waveform");
    fputs("</h2>", out);
    if (view->time == 0) {
        html_element(out, "p class='note'", "No whole block has come since tanhd started.");
        fputs("</section>\n", out);
        return;
    }
    const struct spectrum *present = view->present;
    const bool has_usual = view->usual_duration > 0;
    fputs("<div class='columns'><div><h3>Spectrum</h3>", out);
    plot_spectrum_draw(out, &present[SPECTRUM_OF_SIGNAL],
                       has_usual ? &view->usual[SPECTRUM_OF_SIGNAL] : NULL, (struct band){0},
                       "The present spectrum and the usual one");
    if (present[SPECTRUM_OF_ENVELOPE].span.high > 0) {
        fputs("</div><div>", out);
        html_element(out, "h3", "Envelope of %g to %g Hz", view->carrier.low, view->carrier.high);
        plot_spectrum_draw(out, &present[SPECTRUM_OF_ENVELOPE],
                           has_usual ? &view->usual[SPECTRUM_OF_ENVELOPE] : NULL, view->envelope,
                           "The present spectrum of the envelope and the usual one");
    }
    fputs("</div></div><p class='note'>", out);
    char age[STATUS_AGE_SIZE], duration[UNITS_TEXT_SIZE];
    html_textf(out, "The newest block ended %s. ", status_format_age(status, view->time, age));
    if (has_usual)
        html_textf(out, "The usual spectrum has been learned from %s of signal. ",
                   duration_format_rounded(view->usual_duration, duration));
    fputs("20 dB more is ten times the amplitude.</p></section>\n", out);
}

void page_waveforms_write(FILE *out, const struct status *status)
{
    for (size_t i = 0; i < status->page.waveform_count; i++)
        write_waveform(out, status, &status->page.waveforms[i]);
}
