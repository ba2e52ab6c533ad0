#include "publish/fleet_summary.h"

#include "base/units.h"
#include "protocol/message.h"
#include "report/html.h"

/* A median has no weights, so the members count as equal. */
static double share_of(const struct fleet_status *status, size_t peer)
{
    const struct ranking *ranking = &status->fleet->ranking;
    return ranking->peers[peer].is_member ? status->share / (double)ranking->committee.count : 0;
}

static int64_t age_of(const struct peer *peer, int64_t now)
{
    return time_later(time_add(now, -peer->offered_at), 0) / SECOND;
}

static void write_peer(struct json_writer *writer, const struct fleet_status *status, size_t index,
                       int64_t now)
{
    const struct peer *peer = &status->fleet->peers[index];
    const struct peer_score *score = &status->fleet->ranking.peers[index];
    json_writer_open(writer, NULL, '{');
    json_writer_text(writer, "peer", peer->name);
    json_writer_integer(writer, "age", age_of(peer, now));
    json_writer_value(writer, "error", message_number(score->error));
    json_writer_number(writer, "share", share_of(status, index));
    json_writer_value(writer, "distance", message_number(score->distance));
    json_writer_flag(writer, "unlike", score->is_unlike);
    json_writer_text(writer, "via", peer->is_from_broker ? "broker" : "offer");
    if (peer->version)
        json_writer_integer(writer, "rows", peer->version->bundle->stats->rows);
    else
        json_writer_value(writer, "unusable", message_text(peer->misfit));
    json_writer_close(writer, "}");
}

void fleet_summary_write(struct json_writer *writer, const struct fleet_status *status, int64_t now)
{
    json_writer_open(writer, "peers", '[');
    for (size_t i = 0; status->fleet && i < status->fleet->count; i++)
        write_peer(writer, status, i, now);
    json_writer_close(writer, "]");
    if (!status->fleet)
        return;
    const struct ranking *ranking = &status->fleet->ranking;
    json_writer_open(writer, "fleet", '{');
    json_writer_number(writer, "share", status->share);
    json_writer_integer(writer, "rows", (int64_t)ranking->rows);
    json_writer_value(writer, "distance", message_number(ranking->own.distance));
    json_writer_flag(writer, "unlike", ranking->own.is_unlike);
    json_writer_close(writer, "}");
}

static void draw_peer(FILE *out, const struct fleet_status *status, size_t index, int64_t now)
{
    const struct peer *peer = &status->fleet->peers[index];
    const struct peer_score *score = &status->fleet->ranking.peers[index];
    char text[HTML_FIGURE_SIZE], age[UNITS_TEXT_SIZE];
    fputs("<tr>", out);
    html_element(out, "td class='name'", "%s", peer->name);
    html_element(out, "td class='number wide'", "%s",
                 duration_format_rounded(age_of(peer, now) * SECOND, age));
    html_element(out, "td class='number'", "%s", html_number(score->error, text));
    html_element(out, "td class='number'", "%s", html_share(share_of(status, index), text));
    html_element(out, "td class='name warn'", "%s",
                 score->is_unlike ? "unlike the rest" : peer->misfit);
    fputs("</tr>\n", out);
}

void fleet_summary_draw(FILE *out, const struct fleet_status *status, int64_t now)
{
    if (!status->fleet)
        return;
    char share[HTML_FIGURE_SIZE];
    fputs("<h3>Peers ", out);
    html_element(out, "span class='note'", "%s of each prediction is borrowed",
                 html_share(status->share, share));
    fputs("</h3>", out);
    if (status->fleet->ranking.own.is_unlike)
        html_element(out, "p class='note warn'", "This machine is unlike the rest.");
    fputs("<div class='scroll'><table><tr><th>Peer</th><th class='number wide'>Age</th>"
          "<th class='number'>Error here</th><th class='number'>Share</th><th></th></tr>\n",
          out);
    for (size_t i = 0; i < status->fleet->count; i++)
        draw_peer(out, status, i, now);
    fputs("</table></div>\n", out);
}
