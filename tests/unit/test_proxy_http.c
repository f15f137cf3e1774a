/* What the proxy does with requests and responses, sound and hostile. */
#include "proxy_rig.h"

#define POST "POST / HTTP/1.1\r\nHost: api.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

static void rebuilds_a_request_and_reports_it(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    say(&wire.guest,
        "POST /a/../b?c=d HTTP/1.1\r\nx-one:  1 \r\nhost: API.Test.\r\nEmpty:\r\n"
        "Connection: X-Hop, Host\r\nX-Hop: 1\r\nProxy-Authorization: x\r\n"
        "Transfer_Encoding: chunked\r\nUpgrade: h2c\r\nContent-Length: 005\r\n\r\nhello");
    const TvProxyEvent asked = expect(&wire, TV_PROXY_REQUEST);
    assert_string_equal(asked.method, "POST");
    assert_string_equal(asked.target, "/a/../b?c=d");
    assert_false(asked.tls || asked.websocket);
    tv_proxy_allow(wire.line, "/b?c=d", NULL, 0);
    hear(&wire.server, "POST /b?c=d HTTP/1.1\r\nHost: api.test\r\nx-one: 1\r\nEmpty: \r\n"
                       "Content-Length: 5\r\n\r\nhello");

    say(&wire.server, "HTTP/1.1 302 Found\r\nLocation: http://other.test/\r\nAlt-Svc: h3\r\n"
                      "Content-Length: 2\r\n\r\nok");
    hear(&wire.guest,
         "HTTP/1.1 302 Found\r\nLocation: http://other.test/\r\nContent-Length: 2\r\n\r\nok");
    const TvProxyEvent done = expect(&wire, TV_PROXY_DONE);
    assert_int_equal(done.status, 302);
    assert_int_equal(done.sent, 5);
    assert_int_equal(done.received, 2);
    assert_null(done.problem);

    shutdown(wire.guest.fd, SHUT_WR);
    const TvProxyEvent end = expect(&wire, TV_PROXY_END);
    assert_null(end.problem);
    assert_true(end.sent > 100 && end.received > 50);
    assert_string_equal(hear_rest(&wire.server), "");
}

static void asks_about_each_pipelined_request(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    request(&wire, GET "DELETE /x HTTP/1.1\r\nHost: api.test\r\n\r\n" GET, NULL);
    say(&wire.server, OK);
    hear(&wire.guest, OK);
    expect(&wire, TV_PROXY_DONE);
    assert_string_equal(expect(&wire, TV_PROXY_REQUEST).method, "DELETE");
    tv_proxy_refuse(wire.line, 403, "allow it with DELETE http://api.test/x");
    hear(&wire.guest, "HTTP/1.1 403 Forbidden\r\n");
    assert_true(g_str_has_suffix(hear_rest(&wire.guest),
                                 "\r\n\r\ntoolvm: allow it with DELETE http://api.test/x\n"));
    expect(&wire, TV_PROXY_END);
    assert_string_equal(hear_rest(&wire.server), "");
}

static void lets_a_refused_upload_finish(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    say(&wire.guest, POST "Content-Length: 4000000\r\n\r\n");
    expect(&wire, TV_PROXY_REQUEST);
    tv_proxy_refuse(wire.line, 403, "no");
    g_autofree char *body = g_strnfill(4000000, 'x');
    say(&wire.guest, body);
    assert_contains(hear_rest(&wire.guest), "toolvm: no\n");
}

static void assert_never_asked(const char *text, size_t size, const char *status)
{
    g_auto(Wire) wire = wire_open();
    say_bytes(&wire.guest, text, size);
    shutdown(wire.guest.fd, SHUT_WR);
    assert_non_null(expect(&wire, TV_PROXY_END).problem);
    if (!g_str_has_prefix(hear_rest(&wire.guest) + strlen("HTTP/1.1 "), status))
        fail_msg("%s got %s", text, wire.guest.in->str);
    assert_string_equal(hear_rest(&wire.server), "");
}

static void refuses_ambiguous_requests(G_GNUC_UNUSED void **state)
{
    static const char *const BAD[] = {
        POST CHUNKED "Content-Length: 4\r\n\r\n0\r\n\r\n",
        POST "Content-Length: 4\r\n" CHUNKED "\r\n0\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
        POST "Content-Length: 1, 1\r\n\r\na",
        POST "Content-Length: +1\r\n\r\na",
        POST "Content-Length: -1\r\n\r\n",
        POST "Content-Length: 0x1\r\n\r\na",
        POST "Content-Length:\r\n\r\n",
        POST "Content-Length: 99999999999999999999\r\n\r\n",
        POST "Content-Length : 1\r\n\r\na",
        POST CHUNKED CHUNKED "\r\n0\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
        POST "Transfer-Encoding: identity\r\n\r\n",
        POST "Transfer-Encoding:\r\n\r\n",
        POST "Transfer-Encoding:\r\n chunked\r\n\r\n0\r\n\r\n",
        POST "A: 1\r\n\tB: 2\r\n\r\n",
        POST "A: 1\nB: 2\r\n\r\n",
        POST "A: 1\rB: 2\r\n\r\n",
        POST "A: 1\r\n\rX",
        POST ": 1\r\n\r\n",
        POST "A\r\n\r\n",
        POST "A B: 1\r\n\r\n",
        POST "A: \x7f\r\n\r\n",
        POST "Host: api.test\r\n\r\n",
        POST "X-HTTP-Method-Override: DELETE\r\n\r\n",
        POST "x_original_url: /admin\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\nHost: api.test\n\n",
        "GET /a b HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "GET /a\tb HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "GET /\xc3\xa9 HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "get / HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "CONNECT other.test:22 HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "OPTIONS * HTTP/1.1\r\nHost: api.test\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "SSH-2.0-OpenSSH_9.2\r\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++)
        assert_never_asked(BAD[i], strlen(BAD[i]), "400");
    static const char WITH_NUL[] = POST "A: 1\0002\r\n\r\n";
    assert_never_asked(WITH_NUL, sizeof WITH_NUL - 1, "400");

    static const char *const OTHER_VERSIONS[] = {"GET / HTTP/1.0\r\nHost: api.test\r\n\r\n",
                                                 "GET /\r\nHost: api.test\r\n\r\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(OTHER_VERSIONS); i++)
        assert_never_asked(OTHER_VERSIONS[i], strlen(OTHER_VERSIONS[i]), "505");
}

static void limits_a_head(G_GNUC_UNUSED void **state)
{
    const int room = TV_HTTP_REQUEST_HEAD_MAX - (int)strlen(POST "A: \r\n\r\n");
    g_autofree char *longest = g_strdup_printf(POST "A: %0*d\r\n\r\n", room, 0);
    g_autofree char *too_long = g_strdup_printf(POST "A: %0*d\r\n\r\n", room + 1, 0);
    g_auto(Wire) wire = wire_open();
    request(&wire, longest, NULL);
    assert_never_asked(too_long, strlen(too_long), "431");

    g_autoptr(GString) many = g_string_new(POST "\r\n");
    for (int i = 1; i < TV_HTTP_HEADERS_MAX; i++)
        g_string_insert(many, strlen(POST), "A: 1\r\n");
    g_auto(Wire) second = wire_open();
    request(&second, many->str, NULL);
    g_string_insert(many, strlen(POST), "A: 1\r\n");
    assert_never_asked(many->str, many->len, "431");
}

static void holds_host_to_the_connection(G_GNUC_UNUSED void **state)
{
    static const char *const OTHERS[] = {
        "other.test", "api.test:81",         "api.test.other.test", "api.test@other.test", "",
        "[api.test]", "api.test,other.test", "api.test:80:80",      "api.test:+80"};
    for (size_t i = 0; i < G_N_ELEMENTS(OTHERS); i++) {
        g_autofree char *text = g_strdup_printf("GET / HTTP/1.1\r\nHost: %s\r\n\r\n", OTHERS[i]);
        assert_never_asked(text, strlen(text), "421");
    }

    static const struct {
        TvProxyTarget target;
        const char *given, *sent;
    } SAME[] = {
        {{"api.test", 80}, "api.test:80", "api.test:80"},
        {{"api.test", 8080}, "api.test", "api.test:8080"},
        {{"localhost", 8080}, "127.0.0.1:8080", "127.0.0.1:8080"},
        {{"2001:db8::1", 80}, "[2001:DB8:0::1]", "[2001:db8::1]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(SAME); i++) {
        g_auto(Wire) wire = wire_to(SAME[i].target);
        g_autofree char *given =
            g_strdup_printf("GET / HTTP/1.1\r\nHost: %s\r\n\r\n", SAME[i].given);
        g_autofree char *sent = g_strdup_printf("GET / HTTP/1.1\r\nHost: %s\r\n\r\n", SAME[i].sent);
        say(&wire.guest, given);
        allow(&wire, NULL);
        hear(&wire.server, sent);
    }
}

static void streams_both_bodies_at_once_in_its_own_chunks(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    request(&wire, POST "Expect: 100-continue\r\n" CHUNKED "\r\n", NULL);
    say(&wire.server, "HTTP/1.1 100 Continue\r\n\r\n");
    hear(&wire.guest, "HTTP/1.1 100 Continue\r\n\r\n");
    say(&wire.guest, "003;a=b\r\none\r\n");
    hear(&wire.server, "3\r\none\r\n");
    say(&wire.server, "HTTP/1.1 200 OK\r\n" CHUNKED "\r\n03\r\nuno\r\n");
    hear(&wire.guest, "HTTP/1.1 200 OK\r\n" CHUNKED "\r\n3\r\nuno\r\n");
    say(&wire.guest, "0\r\nHost: other.test\r\n\r\n");
    hear(&wire.server, "0\r\n\r\n");
    say(&wire.server, "0\r\nA: 1\r\n\r\n");
    hear(&wire.guest, "0\r\n\r\n");
    assert_null(expect(&wire, TV_PROXY_DONE).problem);
    say(&wire.guest, GET);
    allow(&wire, NULL);
    hear(&wire.server, GET);
}

static void gives_a_bad_body_no_end(G_GNUC_UNUSED void **state)
{
    g_autofree char *endless = g_strdup_printf("1;%0*d", 100000, 0);
    const char *const bad[] = {"1\r\nab\r\n0\r\n\r\n",     "1\nx\r\n0\r\n\r\n",          "-1\r\n",
                               "1;a\nb\r\nx\r\n0\r\n\r\n", "10000000000000001\r\nx\r\n", endless};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_auto(Wire) wire = wire_open();
        request(&wire, POST CHUNKED "\r\n", NULL);
        say(&wire.guest, bad[i]);
        expect_problem(&wire, TV_PROXY_DONE, "not strict HTTP/1.1");
        hear(&wire.guest, "HTTP/1.1 400 ");
        shutdown(wire.guest.fd, SHUT_WR);
        expect(&wire, TV_PROXY_END);
        assert_string_equal(hear_rest(&wire.server), "");
    }
}

static void ends_a_connection_after_a_get_with_a_body(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    say(&wire.guest, "GET / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\n\r\nx");
    allow(&wire, NULL);
    hear(&wire.server,
         "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\nContent-Length: 1\r\n\r\nx");
    say(&wire.server, OK);
    assert_contains(hear_rest(&wire.guest), "Connection: close");
}

static void knows_which_responses_have_no_body(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"HEAD / HTTP/1.1\r\nHost: api.test\r\n\r\n",
         "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
        {GET, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"},
        {GET, "HTTP/1.1 204 \r\n\r\n"},
        {GET, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"},
    };
    g_auto(Wire) wire = wire_open();
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(CASES); i++) {
        request(&wire, CASES[i / 2][0], i % 2 ? &SECRET : NULL);
        say(&wire.server, CASES[i / 2][1]);
        hear(&wire.guest, CASES[i / 2][1]);
        expect(&wire, TV_PROXY_DONE);
    }
}

static void frames_a_body_that_ends_with_its_connection(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    request(&wire, GET, NULL);
    say(&wire.server, "HTTP/1.0 200\r\n\r\nold");
    shutdown(wire.server.fd, SHUT_WR);
    assert_string_equal(hear_rest(&wire.guest), "HTTP/1.1 200 \r\nConnection: close\r\n" CHUNKED
                                                "\r\n3\r\nold\r\n0\r\n\r\n");
}

static void does_not_complete_what_the_server_cut_short(G_GNUC_UNUSED void **state)
{
    static const char *const CUT[] = {"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
                                      "HTTP/1.1 200 OK\r\n" CHUNKED "\r\n4\r\nhalf\r\n"};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(CUT); i++) {
        g_auto(Wire) wire = wire_open();
        request(&wire, GET, i % 2 ? &SECRET : NULL);
        say(&wire.server, CUT[i / 2]);
        shutdown(wire.server.fd, SHUT_WR);
        assert_null(hear_body(&wire.guest));
        expect_problem(&wire, TV_PROXY_DONE, "within its response");
    }
}

static void answers_502_for_a_bad_response(G_GNUC_UNUSED void **state)
{
    static const char *const BAD[] = {
        "",
        "220 mail.test ESMTP\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
        "HTTP/1.1 200 OK\r\nA: 1\r\n 2\r\n\r\n",
        "HTTP/1.1 099 OK\r\n\r\n",
        "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(BAD); i++) {
        g_auto(Wire) wire = wire_open();
        request(&wire, GET, NULL);
        say(&wire.server, BAD[i]);
        shutdown(wire.server.fd, SHUT_WR);
        hear(&wire.guest, "HTTP/1.1 502 ");
        expect_problem(&wire, TV_PROXY_DONE, "the server");
    }
}

static void drops_a_response_that_nobody_asked_for(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    request(&wire, GET GET, NULL);
    say(&wire.server, OK OK);
    assert_string_equal(hear_rest(&wire.guest), OK);
    expect(&wire, TV_PROXY_DONE);
    expect(&wire, TV_PROXY_END);
}

static void lets_a_client_retry_when_a_used_connection_closes(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    request(&wire, GET, NULL);
    say(&wire.server, OK);
    expect(&wire, TV_PROXY_DONE);
    request(&wire, GET, NULL);
    shutdown(wire.server.fd, SHUT_WR);
    assert_string_equal(hear_rest(&wire.guest), OK);
}

static void tells_the_server_that_the_guest_has_left(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_open();
    request(&wire, GET, NULL);
    shutdown(wire.guest.fd, SHUT_WR);
    assert_string_equal(hear_rest(&wire.server), "");
    say(&wire.server, OK);
    assert_string_equal(hear_rest(&wire.guest), OK);
}

static void names_the_rule_for_a_server_that_speaks_first(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_try(rig.proxy, (TvProxyTarget){"db.test", 3306}, "hello", NULL);
    expect_problem(&wire, TV_PROXY_END, "tcp://db.test:3306");
    assert_string_equal(hear_rest(&wire.guest), "");
}

static void gives_up_on_slow_senders_only(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvProxy) hasty = proxy_start(200);
    const TvProxyTarget target = {"api.test", 80};
    g_auto(Wire) awaited = wire_try(hasty, target, "", NULL);
    request(&awaited, GET, NULL);
    g_auto(Wire) stalled = wire_try(hasty, target, "", NULL);
    request(&stalled, POST "Content-Length: 2\r\n\r\nx", NULL);
    g_auto(Wire) silent = wire_try(hasty, target, "", NULL);
    g_auto(Wire) shy = wire_try(hasty, target, "", NULL);
    say(&shy.guest, "\x16\x03");

    g_auto(Wire) dripping = wire_try(hasty, target, "", NULL);
    say(&dripping.guest, POST "A: ");
    for (int i = 0; poll(&(struct pollfd){dripping.guest.fd, POLLIN}, 1, 20) == 0; i++) {
        assert_true(i < 1000);
        send(dripping.guest.fd, "x", 1, MSG_NOSIGNAL);
    }
    hear(&dripping.guest, "HTTP/1.1 408 ");
    expect_problem(&shy, TV_PROXY_END, "took too long");
    expect_problem(&stalled, TV_PROXY_DONE, "too slowly");
    assert_null(expect(&silent, TV_PROXY_END).problem);
    say(&awaited.server, OK);
    hear(&awaited.guest, OK);
}

/* Whatever a mangled request is taken for, the server gets exactly what the daemon allowed. */
static void forwards_only_what_was_asked_about(G_GNUC_UNUSED void **state)
{
    static const char *const SPLICES[] = {
        "\r\n", "\n", "\r", " ", ":", "0", CHUNKED, GET, "Content-Length: 3\r\n", ";", "\t", ""};
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int forwarded = 0;
    for (int round = 0; round < 600; round++) {
        g_autoptr(GString) text = g_string_new(round % 2 ? POST CHUNKED "\r\n3\r\nabc\r\n0\r\n\r\n"
                                                         : POST "Content-Length: 3\r\n\r\nabc");
        const int at = g_rand_int_range(random, 0, (int)text->len - 2);
        g_string_erase(text, at, g_rand_int_range(random, 0, 2));
        g_string_insert(text, at, SPLICES[g_rand_int_range(random, 0, G_N_ELEMENTS(SPLICES))]);
        g_auto(Wire) wire = wire_open();
        say(&wire.guest, text->str);
        shutdown(wire.guest.fd, SHUT_WR);
        if (tv_proxy_next(wire.line, -1).kind == TV_PROXY_END) {
            assert_string_equal(hear_rest(&wire.server), "");
            continue;
        }
        tv_proxy_allow(wire.line, "/allowed", NULL, 0);
        g_autoptr(TvHttpReader) reader = tv_http_request_reader();
        g_autoptr(GString) body = g_string_new(NULL);
        while (!tv_http_head(reader) && hear_more(&wire.server))
            assert_true(tv_http_read_head(reader, wire.server.in, NULL));
        assert_string_equal(tv_http_head(reader)->target->str, "/allowed");
        say(&wire.server, "HTTP/1.1 204 \r\nConnection: close\r\n\r\n");
        expect(&wire, TV_PROXY_DONE);
        expect(&wire, TV_PROXY_END);
        hear_rest(&wire.server);
        assert_true(tv_http_read_body(reader, wire.server.in, body, NULL));
        assert_string_equal(wire.server.in->str, "");
        forwarded++;
    }
    assert_in_range(forwarded, 100, 500);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rebuilds_a_request_and_reports_it),
        cmocka_unit_test(asks_about_each_pipelined_request),
        cmocka_unit_test(lets_a_refused_upload_finish),
        cmocka_unit_test(refuses_ambiguous_requests),
        cmocka_unit_test(limits_a_head),
        cmocka_unit_test(holds_host_to_the_connection),
        cmocka_unit_test(streams_both_bodies_at_once_in_its_own_chunks),
        cmocka_unit_test(gives_a_bad_body_no_end),
        cmocka_unit_test(ends_a_connection_after_a_get_with_a_body),
        cmocka_unit_test(knows_which_responses_have_no_body),
        cmocka_unit_test(frames_a_body_that_ends_with_its_connection),
        cmocka_unit_test(does_not_complete_what_the_server_cut_short),
        cmocka_unit_test(answers_502_for_a_bad_response),
        cmocka_unit_test(drops_a_response_that_nobody_asked_for),
        cmocka_unit_test(lets_a_client_retry_when_a_used_connection_closes),
        cmocka_unit_test(tells_the_server_that_the_guest_has_left),
        cmocka_unit_test(names_the_rule_for_a_server_that_speaks_first),
        cmocka_unit_test(gives_up_on_slow_senders_only),
        cmocka_unit_test(forwards_only_what_was_asked_about),
    };
    return RUN_WITH_PROXY(argc, argv, tests);
}
