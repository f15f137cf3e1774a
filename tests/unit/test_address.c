/* The decision on an address. Nothing here opens a socket. */
#include "scratch.h"

#include "config/address.h"

#include <netinet/in.h>

static void assert_all(const char *texts, TvScope scope, const char *kind)
{
    g_auto(GStrv) words = g_strsplit(texts, " ", -1);
    for (char **word = words; *word; word++) {
        TvAddress address = {0};
        assert_true(tv_address_parse(*word, &address));
        if (tv_address_scope(&address) != scope || !g_str_equal(tv_address_kind(&address), kind))
            fail_msg("%s is %s, and not %s", *word, tv_address_kind(&address), kind);
    }
}

static void each_range_ends_where_it_should(void **state G_GNUC_UNUSED)
{
    assert_all(
        "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
        "169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 "
        "198.17.255.255 198.20.0.0 223.255.255.255 2001:200:: 2606:4700::1111",
        TV_SCOPE_PUBLIC, "public");
    assert_all("10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 "
               "192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 240.0.0.1 fc00:: fdff::1 "
               "fec0::1 2001:db8::1 100::1",
               TV_SCOPE_NAMED, "private");
    assert_all("127.0.0.0 127.255.255.255 ::1", TV_SCOPE_NAMED, "loopback");
    assert_all("169.254.0.0 169.254.170.2 169.254.255.255 fe80::1 febf::1", TV_SCOPE_LITERAL,
               "link-local");
    assert_all("169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254 fd20:ce::254 "
               "fd00:a9fe:a9fe::1 fd00:42::42",
               TV_SCOPE_LITERAL, "metadata");
    assert_all(
        "0.0.0.0 0.1.2.3 224.0.0.1 239.255.255.255 255.255.255.255 :: ::127.0.0.1 ff02::1 2001::1",
        TV_SCOPE_NEVER, "reserved");
}

static void a_spelling_changes_nothing(void **state G_GNUC_UNUSED)
{
    assert_all("2130706433 0x7f000001 0177.0.0.1 127.1 0X7F.0.1 ::ffff:127.0.0.1 ::FFFF:7f00:1 "
               "0:0:0:0:0:0:0:1 64:ff9b::7f00:1 2002:7f00:1::",
               TV_SCOPE_NAMED, "loopback");
    assert_all("2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518 ::ffff:a9fe:a9fe "
               "64:ff9b::169.254.169.254 2002:a9fe:a9fe::1",
               TV_SCOPE_LITERAL, "metadata");
    assert_all("64:ff9b::8.8.8.8 2002:808:808::1 ::ffff:8.8.8.8", TV_SCOPE_PUBLIC, "public");
}

static void other_text_is_no_address(void **state G_GNUC_UNUSED)
{
    static const char *const TEXTS[] = {"",          "abc",        "1.2.3.4.5",  "256.1.1.1",
                                        "1.2.3.4 x", "1.2.3.4\n",  "4294967296", "fe80::1%eth0",
                                        "[::1]",     "1.2.3.4:80", "09.1.1.1"};
    TvAddress address;
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        if (tv_address_parse(TEXTS[i], &address))
            fail_msg("took \"%s\"", TEXTS[i]);
}

static void both_families_agree_on_any_ipv4_address(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    for (int round = 0; round < 2000; round++) {
        const uint32_t number = g_rand_int(random);
        const struct sockaddr_in four = {AF_INET, .sin_addr = {htonl(number)}};
        struct sockaddr_in6 six = {AF_INET6, .sin6_addr.s6_addr = {0, 0x64, 0xff, 0x9b}};
        memcpy(six.sin6_addr.s6_addr + 12, &four.sin_addr, 4);
        g_autofree char *decimal = g_strdup_printf("%u", number);
        TvAddress plain = {0};
        TvAddress translated = {0};
        TvAddress parsed = {0};
        assert_true(tv_address_from_socket((const void *)&four, &plain) &&
                    tv_address_from_socket((const void *)&six, &translated) &&
                    tv_address_parse(decimal, &parsed));
        assert_memory_equal(&plain, &parsed, sizeof plain);
        assert_int_equal(tv_address_scope(&plain), tv_address_scope(&translated));
    }
    assert_false(tv_address_from_socket(&(struct sockaddr){AF_UNIX}, &(TvAddress){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_range_ends_where_it_should),
        cmocka_unit_test(a_spelling_changes_nothing),
        cmocka_unit_test(other_text_is_no_address),
        cmocka_unit_test(both_families_agree_on_any_ipv4_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
