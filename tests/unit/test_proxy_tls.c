/* TLS on both of the proxy's legs. */
#include "proxy_rig.h"

#include <openssl/x509v3.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

typedef struct {
    const char *verified; /* the name or address that the certificate must have */
    const char *named;    /* in the handshake */
    const TvAuthority *trusted;
    const char *protocols;
} Client;

static bool guest_connects(Wire *wire, Client client)
{
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_client_method());
    g_autoptr(X509) trusted =
        tv_certificate_parse((client.trusted ? client.trusted : rig.sandbox)->certificate);
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), trusted);
    SSL *tls = wire->guest.tls = SSL_new(context);
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_get0_param(tls), X509_V_FLAG_X509_STRICT);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    assert_true(SSL_set1_host(tls, client.verified));
    if (client.named)
        SSL_set_tlsext_host_name(tls, client.named);
    if (client.protocols)
        SSL_set_alpn_protos(tls, (const uint8_t *)client.protocols, strlen(client.protocols));
    SSL_set_fd(tls, wire->guest.fd);
    return SSL_connect(tls) == 1;
}

static bool server_accepts(Wire *wire, const char *host, const TvAuthority *authority, int days)
{
    g_autoptr(X509) issuer = tv_certificate_parse(authority->certificate);
    g_autoptr(EVP_PKEY) issuer_key = tv_key_parse(authority->key);
    g_autoptr(EVP_PKEY) key = tv_key_new();
    g_autoptr(X509) certificate =
        tv_certificate_of_server((const char *[]){host, NULL}, key, issuer, issuer_key);
    X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL);
    X509_sign(certificate, issuer_key, EVP_sha256());
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_server_method());
    SSL *tls = wire->server.tls = SSL_new(context);
    assert_true(SSL_use_cert_and_key(tls, certificate, key, NULL, true));
    SSL_set_fd(tls, wire->server.fd);
    return SSL_accept(tls) == 1;
}

static Wire wire_in_tls(void)
{
    Wire wire = wire_to((TvProxyTarget){"api.test", 443});
    assert_true(guest_connects(&wire, (Client){"api.test", "API.test.", NULL, "\2h2\10http/1.1"}));
    return wire;
}

static void carries_a_secret_to_a_verified_server(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_in_tls();
    say(&wire.guest, "GET / HTTP/1.1\r\nHost: api.test\r\nA: " PLACEHOLDER "\r\n\r\n");
    assert_true(expect(&wire, TV_PROXY_REQUEST).tls);
    assert_contains(SSL_get_cipher_name(wire.guest.tls), "CHACHA20");
    tv_proxy_allow(wire.line, "/", &SECRET, 1);
    assert_true(server_accepts(&wire, "api.test", rig.company, 1));
    assert_string_equal(SSL_get_servername(wire.server.tls, TLSEXT_NAMETYPE_host_name), "api.test");
    hear(&wire.server, "GET / HTTP/1.1\r\nHost: api.test\r\nA: " VALUE "\r\n");
    say(&wire.server, "HTTP/1.1 200 OK\r\n\r\n" VALUE);
    shutdown(wire.server.fd, SHUT_WR);
    g_autoptr(GString) body = hear_body(&wire.guest);
    assert_string_equal(body->str, PLACEHOLDER);
    assert_false(hear_more(&wire.guest));
    assert_true(SSL_get_shutdown(wire.guest.tls) & SSL_RECEIVED_SHUTDOWN);
}

static void sends_nothing_to_a_server_that_fails_verification(G_GNUC_UNUSED void **state)
{
    g_autoptr(TvAuthority) stranger = tv_authority_new(NULL);
    const struct {
        const char *host;
        const TvAuthority *authority;
        int days;
        const char *problem;
    } cases[] = {
        {"api.test", stranger, 1, "unknown issuer /CN=toolvm sandbox CA "},
        {"api.test", rig.sandbox, 1, "network.ca_file"},
        {"other.test", rig.company, 1, "hostname mismatch"},
        {"api.test", rig.company, -1, "expired"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Wire) wire = wire_in_tls();
        say(&wire.guest, "GET / HTTP/1.1\r\nHost: api.test\r\nA: " PLACEHOLDER "\r\n\r\n");
        allow(&wire, &SECRET);
        assert_false(server_accepts(&wire, cases[i].host, cases[i].authority, cases[i].days));
        hear(&wire.guest, "HTTP/1.1 502 ");
        assert_contains(hear_rest(&wire.guest), cases[i].problem);
        const TvProxyEvent done = expect(&wire, TV_PROXY_DONE);
        assert_contains(done.problem, cases[i].problem);
        assert_int_equal(done.secrets_sent, 0);
    }
}

static void does_not_fall_back_to_plain_text(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) wire = wire_in_tls();
    say(&wire.guest, GET);
    allow(&wire, &SECRET);
    hear(&wire.server, "\x16");
    say(&wire.server, OK);
    hear(&wire.guest, "HTTP/1.1 502 ");

    g_auto(Wire) early = wire_in_tls();
    say(&early.server, OK);
    say(&early.guest, GET);
    allow(&early, NULL);
    hear(&early.guest, "HTTP/1.1 502 ");
}

static void holds_the_tls_name_and_host_to_the_connection(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) misnamed = wire_to((TvProxyTarget){"api.test", 443});
    assert_false(guest_connects(&misnamed, (Client){"api.test", "other.test"}));
    expect_problem(&misnamed, TV_PROXY_END, "the TLS name is not api.test");

    g_auto(Wire) fronted = wire_in_tls();
    say(&fronted.guest, "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n");
    hear(&fronted.guest, "HTTP/1.1 421 ");
    expect_problem(&fronted, TV_PROXY_END, "the Host header is not api.test:443");
    assert_string_equal(hear_rest(&fronted.server), "");
}

static void serves_addresses_and_long_names(G_GNUC_UNUSED void **state)
{
    static const char LONG[] =
        "a-name-that-is-longer-than-a-common-name-may-be.in-a-certificate.test";
    static const char *const HOSTS[][3] = {{"192.0.2.1", "192.0.2.1", "192.0.2.1"},
                                           {"2001:db8::1", "2001:db8::1", "[2001:db8::1]"},
                                           {"localhost", "127.0.0.1", "127.0.0.1"},
                                           {LONG, LONG, LONG}};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(HOSTS); i++) {
        const char *const *host = HOSTS[i / 2];
        g_auto(Wire) wire = wire_to((TvProxyTarget){host[0], 443});
        assert_true(guest_connects(&wire, (Client){host[1]}));
        g_autofree char *text = g_strdup_printf("GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host[2]);
        say(&wire.guest, text);
        allow(&wire, NULL);
        assert_int_equal(server_accepts(&wire, i % 2 ? host[0] : "192.0.2.2", rig.company, 1),
                         i % 2);
    }
}

static void names_the_rule_for_clients_that_it_cannot_serve(G_GNUC_UNUSED void **state)
{
    g_auto(Wire) pinned = wire_to((TvProxyTarget){"api.test", 443});
    assert_false(guest_connects(&pinned, (Client){"api.test", "api.test", rig.company}));
    expect_problem(&pinned, TV_PROXY_END, "tcp://api.test:443");

    g_auto(Wire) grpc = wire_to((TvProxyTarget){"api.test", 443});
    assert_false(guest_connects(&grpc, (Client){"api.test", "api.test", NULL, "\2h2"}));
    expect_problem(&grpc, TV_PROXY_END, "HTTP/2");
}

static void verifies_the_server_behind_the_host_s_proxy(G_GNUC_UNUSED void **state)
{
    const TvProxyTarget target = {"api.test", 443, .via_connect = "api.test:443"};
    g_auto(Wire) wire = wire_try(rig.proxy, target, "HTTP/1.0 200 Connected\r\n\r\n", NULL);
    hear(&wire.server, "CONNECT api.test:443 HTTP/1.1\r\nHost: api.test:443\r\n\r\n");
    assert_true(guest_connects(&wire, (Client){"api.test", "api.test"}));
    say(&wire.guest, GET);
    allow(&wire, NULL);
    assert_true(server_accepts(&wire, "api.test", rig.company, 1));
    hear(&wire.server, GET);

    g_auto(Wire) plain_only = wire_to((TvProxyTarget){"api.test", 80, .via_forward = true});
    assert_true(guest_connects(&plain_only, (Client){"api.test", "api.test"}));
    say(&plain_only.guest, GET);
    allow(&plain_only, &SECRET);
    expect_problem(&plain_only, TV_PROXY_DONE, "only plain HTTP");
}

static TvProxy *start_trusting(const char *content, GError **error)
{
    assert_true(g_file_set_contents(rig.company_file, content, -1, NULL));
    return tv_proxy_start(&(TvProxySetup){rig.sandbox, (const char *[]){rig.company_file, NULL}},
                          error);
}

static void reads_a_ca_file_as_people_save_it(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) marked = g_string_new("\xef\xbb\xbf");
    g_string_append_printf(marked, "%s\n# Another\n%s%s", rig.company->certificate,
                           rig.sandbox->key, rig.sandbox->certificate);
    g_string_replace(marked, "\n", "\r\n", 0);
    g_autoptr(TvProxy) proxy = start_trusting(marked->str, NULL);
    assert_non_null(proxy);
    for (int i = 0; i < 2; i++) {
        g_auto(Wire) wire = wire_try(proxy, (TvProxyTarget){"api.test", 443}, "", NULL);
        assert_true(guest_connects(&wire, (Client){"api.test"}));
        say(&wire.guest, GET);
        allow(&wire, NULL);
        assert_true(server_accepts(&wire, "api.test", i ? rig.sandbox : rig.company, 1));
    }

    g_autofree char *cut =
        g_strdup_printf("%s%.200s", rig.company->certificate, rig.sandbox->certificate);
    const char *const bad[] = {"", "not PEM", rig.company->key, cut};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(start_trusting(bad[i], &error));
        assert_contains(error->message, rig.company_file);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(carries_a_secret_to_a_verified_server),
        cmocka_unit_test(sends_nothing_to_a_server_that_fails_verification),
        cmocka_unit_test(does_not_fall_back_to_plain_text),
        cmocka_unit_test(holds_the_tls_name_and_host_to_the_connection),
        cmocka_unit_test(serves_addresses_and_long_names),
        cmocka_unit_test(names_the_rule_for_clients_that_it_cannot_serve),
        cmocka_unit_test(verifies_the_server_behind_the_host_s_proxy),
        cmocka_unit_test(reads_a_ca_file_as_people_save_it),
    };
    return RUN_WITH_PROXY(argc, argv, tests);
}
