/* Has the person sign in at a web page: the code flow, with PKCE. */
#include "cli/authorize.h"

#include "base/json.h"
#include "base/late_jose.h"
#include "cli/browser.h"
#include "cli/cli.h"
#include "web/client.h"
#include "web/listener.h"

#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/eventfd.h>

#define PATIENCE_MS 600000
#define CONNECTIONS_MAX 16
#define PASTED_MAX 16384
#define PATH "/callback"

typedef struct {
    const char *state;
    int done;
    GHashTable *answer; /* the parameters that came back; set once */
} Errand;

static json_t *random_word(void)
{
    uint8_t bytes[32];
    return RAND_bytes(bytes, sizeof bytes) == 1 ? jose_b64_enc(bytes, sizeof bytes) : NULL;
}

/* Any page can send the browser here, so only an answer with our own state counts. */
static GHashTable *read_answer(const Errand *errand, const char *target)
{
    const char *query = strchr(target, '?');
    g_autoptr(GHashTable) answer =
        query ? g_uri_parse_params(query + 1, (gssize)strcspn(query + 1, "# \r\n"), "&",
                                   G_URI_PARAMS_WWW_FORM, NULL)
              : NULL;
    return answer && g_strcmp0(g_hash_table_lookup(answer, "state"), errand->state) == 0
               ? g_steal_pointer(&answer)
               : NULL;
}

static void settle(Errand *errand, GHashTable *answer)
{
    if (!g_atomic_pointer_compare_and_exchange(&errand->answer, NULL, answer))
        g_hash_table_unref(answer);
    eventfd_write(errand->done, 1);
}

static void greet(TvWebExchange *web, void *errand)
{
    GHashTable *answer = read_answer(errand, tv_web_head(web)->target->str);
    tv_web_refuse(web, answer ? 200 : 400, "%s",
                  answer ? "You can close this page, and go back to the terminal."
                         : "This is no answer to the sign-in that toolvm is waiting for.");
    if (answer)
        settle(errand, answer);
}

static bool read_pasted(Errand *errand)
{
    char line[PASTED_MAX];
    if (!fgets(line, sizeof line, stdin))
        return false;
    GHashTable *answer = read_answer(errand, line);
    if (answer)
        settle(errand, answer);
    else
        tv_cli_say("that is not this sign-in's address; paste all of the browser's address bar");
    return true;
}

static bool await_answer(Errand *errand, GError **error)
{
    const TvWait wait = {tv_clock_ms() + PATIENCE_MS, .cancel_fd = -1};
    struct pollfd fds[3] = {{errand->done, POLLIN}, {STDIN_FILENO, POLLIN}};
    /* Or a second line would wait in a buffer that poll does not see. */
    setvbuf(stdin, NULL, _IONBF, 0);
    while (tv_wait_poll(&wait, fds, 2) == TV_FLOW_OK) {
        if (fds[0].revents)
            return true;
        if (!read_pasted(errand))
            fds[1].fd = -1;
    }
    return tv_fail(error, TV_ERROR_TIMED_OUT, "nobody signed in within 10 minutes; try again");
}

static void show(const json_t *start, const json_t *grant, const char *state, bool launch)
{
    const char *verifier = tv_json_text(grant, "code_verifier");
    uint8_t digest[SHA256_DIGEST_LENGTH];
    g_autoptr(json_t) challenge =
        jose_b64_enc(SHA256((const uint8_t *)verifier, strlen(verifier), digest), sizeof digest);
    g_autofree char *query = tv_web_form((const char *const[]){
        "response_type", "code", "client_id", tv_json_text(start, "client_id"), "scope",
        tv_json_text(start, "scope"), "resource", tv_json_text(start, "resource"), "redirect_uri",
        tv_json_text(grant, "redirect_uri"), "state", state, "code_challenge",
        json_string_value(challenge), "code_challenge_method", "S256", NULL});
    const char *page = tv_json_text(start, "authorization_endpoint");
    g_autofree char *url = g_strconcat(page, strchr(page, '?') ? "&" : "?", query, NULL);
    fprintf(stderr,
            "Sign in at this address. If your browser is on another machine, it will end at a\n"
            "page that does not load: paste that page's address here.\n\n  %s\n\n",
            url);
    if (launch)
        tv_cli_browse(url);
}

static bool take_code(GHashTable *answer, json_t *grant, GError **error)
{
    const char *code = g_hash_table_lookup(answer, "code");
    const char *reason = g_hash_table_lookup(answer, "error_description");
    reason = reason ? reason : g_hash_table_lookup(answer, "error");
    return (code && json_object_set_new(grant, "code", json_string(code)) == 0) ||
           tv_fail(error, TV_ERROR_DENIED, "the identity provider refused: %s",
                   reason ? reason : "it gave no reason");
}

json_t *tv_cli_authorize(const json_t *start, uint16_t port, bool launch, GError **error)
{
    g_autoptr(json_t) state = random_word();
    g_autoptr(json_t) grant = json_pack("{so}", "code_verifier", random_word());
    g_autofd int done = eventfd(0, EFD_CLOEXEC);
    TvWebListener *listener =
        (state && grant && done >= 0) || tv_fail_errno(error, "cannot start to sign in")
            ? tv_web_listen("127.0.0.1", port, error)
            : NULL;
    if (!listener)
        return NULL;
    Errand errand = {json_string_value(state), done};
    tv_web_listener_start(listener, &(TvWebService){greet, NULL, &errand, CONNECTIONS_MAX});
    json_object_set_new(grant, "redirect_uri",
                        json_sprintf("http://127.0.0.1:%u" PATH, tv_web_listener_port(listener)));
    show(start, grant, errand.state, launch);
    const bool answered = await_answer(&errand, error);
    tv_web_listener_close(listener);
    g_autoptr(GHashTable) answer = errand.answer;
    return answered && take_code(answer, grant, error) ? g_steal_pointer(&grant) : NULL;
}
