/* SHA-256 digests. */
#include "scratch.h"

#include "base/digest.h"

#define OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static void bytes_and_json_have_their_digest(void **state G_GNUC_UNUSED)
{
    assert_string_equal(tv_digest_bytes("abc", 3).hex, OF_ABC);
    g_autoptr(json_t) value = json_of("{'b': 1.0, 'a': []}");
    assert_string_equal(tv_digest_json(value).hex, tv_digest_bytes("{\"a\":[],\"b\":1}", 14).hex);
}

static void a_file_is_digested_whole_from_any_offset(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    g_autoptr(GString) content = g_string_new(NULL);
    while (content->len < 200001)
        g_string_append_c(content, (char)g_rand_int(random));
    g_autofd int fd = tv_file_anonymous(g_get_tmp_dir(), NULL);
    assert_true(tv_file_write(fd, content->str, content->len));

    TvDigest digest;
    assert_true(tv_digest_file(fd, &digest, NULL));
    assert_owned_equal(
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, content->str, (gssize)content->len),
        digest.hex);
    assert_int_equal(lseek(fd, 0, SEEK_CUR), content->len);
    assert_false(tv_digest_file(-1, &digest, NULL));
}

static void only_a_digest_parses(void **state G_GNUC_UNUSED)
{
    TvDigest digest;
    assert_true(tv_digest_parse(OF_ABC, &digest));
    assert_string_equal(digest.hex, OF_ABC);
    g_autofree char *upper = g_ascii_strup(OF_ABC, -1);
    const char *others[] = {NULL, "", &OF_ABC[1], (OF_ABC "0"), (OF_ABC "/.."), upper};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        assert_false(tv_digest_parse(others[i], &digest));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_and_json_have_their_digest),
        cmocka_unit_test(a_file_is_digested_whole_from_any_offset),
        cmocka_unit_test(only_a_digest_parses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
