/* Carries bytes both ways, and each direction's end. */
#include "egress/tunnel.h"

static bool pass_bytes(TvHttpSocket *from, TvHttpSocket *to)
{
    if (!from->in->len || to->out->len)
        return false;
    GString *empty = to->out;
    to->out = from->in;
    from->in = empty;
    return true;
}

static bool pass_frames(TvSession *session, TvFrameFilter *filter)
{
    GString *in = session->server->in;
    const size_t before = in->len;
    if (!tv_http_socket_has_room(session->guest))
        return false;
    if (!tv_frame_filter_run(filter, in, session->guest->out))
        return tv_session_fail(
            session, "the server sent a WebSocket frame that cannot be searched for secrets");
    /* Half a header is all that can be left. */
    if (session->server->ended)
        g_string_truncate(in, 0);
    return in->len < before;
}

static bool is_spent(const TvHttpSocket *from)
{
    return from->ended && !from->in->len;
}

void tv_tunnel(TvSession *session, TvFrameFilter *filter)
{
    TvHttpSocket *guest = session->guest;
    TvHttpSocket *server = session->server;
    while (!session->problem && !(guest->finished && server->finished)) {
        bool moved = pass_bytes(guest, server);
        moved |= filter ? pass_frames(session, filter) : pass_bytes(server, guest);
        if (is_spent(server) && !guest->out->len && server->reset)
            tv_session_fail(session, "the server reset the connection");
        else if (is_spent(server))
            moved |= tv_http_socket_finish(guest);
        if (is_spent(guest))
            moved |= tv_http_socket_finish(server);
        moved |= tv_session_move(session);
        if (!moved && !session->problem && !tv_session_wait(session, 0))
            return;
    }
}
