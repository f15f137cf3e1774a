/* Who may have what. The first three tests are generated from the table of operations. */
#include "scratch.h"

#include "base/file.h"
#include "base/json.h"
#include "fileserver/volume.h"
#include "gate/approvals.h"
#include "gate/gate.h"
#include "gate/identity/tokens.h"
#include "gate/tasks.h"
#include "gate/trial.h"
#include "sandbox/access.h"
#include "sandbox/belongings.h"
#include "sandbox/quota.h"

#define SANDBOX "sbx0000aaaaaaaaaaaaaaaaaaaaaaaaaa"
#define SNAPSHOT "snp0000aaaaaaaaaaaaaaaaaaaaaaaaaa"
#define DIGEST "0000000000000000000000000000000000000000000000000000000000000000"
#define OWN_VALUE "dummy-value-of-the-owner"
#define TENANTS_VALUE "dummy-value-of-the-tenant"

#define MAKEUP                                                                                     \
    "'makeup': {'tenant': 'acme', 'subject': 'owner', 'flags': {}, 'grant': {'image': 'default',"  \
    " 'memory': '512M', 'cpus': 1, 'disk': '8G', 'ttl': '1h'}, 'image': {'digest': '" DIGEST       \
    "', 'root': '" DIGEST "', 'env': {}, 'user': 'user', 'workdir': '/'}}, 'template': '" DIGEST   \
    "', 'created_at': 1, 'bytes': 1"

#define BASE_CONFIG "isolation: emulated\n"
#define ACME_CONFIG BASE_CONFIG "tenants:\n  acme: {servers: {ledger: {command: [x]}}}\n"

typedef struct {
    TvDraft *state;
    TvGate *gate;
    TvConfig *config;
    TvGrant *flags;
    TvHandle approval;
    char *token;
    json_t *task;
} World;

typedef struct {
    const char *tenant, *subject;
    TvRole role; /* TV_ROLE_HOST for an operator on the socket */
    const char *in_tenant;
} Caller;

static const Caller OWNER = {"acme", "owner", TV_ROLE_USER};
static const Caller COLLEAGUE = {"acme", "colleague", TV_ROLE_USER};
static const Caller OPERATOR = {"acme", "boss", TV_ROLE_OPERATOR};

static void configure(World *world, const char *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text, strlen(text));
    g_autofree char *path = g_build_filename(world->state, "config.yaml", NULL);
    tv_config_unref(world->config);
    assert_non_null(world->config = tv_config_parse(path, bytes, NULL));
}

static void add_warning(const char *message, void *text)
{
    g_string_append_printf(text, "[%s]", message);
}

/* Of a page of the audit log, only who did what to which: the rest is times and places in it. */
static json_t *without_places(json_t *result)
{
    const json_t *records = json_object_get(result, "records");
    if (!records)
        return result;
    json_t *deeds = json_array();
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const json_t *envelope = json_object_get(record, "envelope");
        json_array_append_new(deeds, json_pack("[O? O? O?]", json_object_get(envelope, "caller"),
                                               json_object_get(envelope, "operation"),
                                               json_object_get(record, "handles")));
    }
    json_decref(result);
    return deeds;
}

/* Every warning, and then the result as JSON, or the error with its code. */
static char *answer_to(const World *world, Caller caller, const TvOperation *operation,
                       const json_t *arguments)
{
    g_autofree char *path = g_build_filename(world->state, "config.yaml", NULL);
    GString *text = g_string_new(NULL);
    const TvProgress listener = {add_warning, text};
    const TvCall call = {operation,
                         "test",
                         MIN(caller.role, TV_ROLE_OPERATOR),
                         {caller.tenant, caller.subject, world->config, world->flags,
                          .state = world->state, .cache = world->state, .config_path = path,
                          .progress = &listener, .warnings = &listener, .cancel_fd = -1},
                         arguments,
                         .is_local = caller.role == TV_ROLE_HOST,
                         .in_tenant = caller.in_tenant};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) result = without_places(tv_gate_call(world->gate, &call, &error));
    g_autofree char *said =
        result ? tv_json_dump(result) : g_strjoin(": ", tv_error_name(error), error->message, NULL);
    return g_string_free(g_string_append(text, said), false);
}

static char *answer(const World *world, Caller caller, const char *operation, const char *arguments)
{
    g_autoptr(json_t) parsed = json_of(arguments);
    return answer_to(world, caller, tv_operation_find(operation), parsed);
}

static void assert_answer(const World *world, Caller caller, const char *operation,
                          const char *arguments, const char *part)
{
    g_autofree char *said = answer(world, caller, operation, arguments);
    assert_contains(said, part);
}

static void put(TvStore *store, const char *kind, const char *key, const char *text)
{
    g_autoptr(json_t) record = json_of(text);
    assert_true(tv_store_put(store, kind, key, record, TV_OUTLIVE_DAEMON, NULL));
}

static void store_saves(const char *state)
{
    TvStore *store = tv_store_open(state, NULL);
    put(store, "sandbox", SANDBOX,
        "{" MAKEUP
        ", 'state': 'paused', 'isolation': 'emulated', 'expires_at': 99999999999999999}");
    put(store, "snapshot", SNAPSHOT, "{" MAKEUP ", 'name': 'monday'}");
    tv_store_close(store);
}

static void store_files(const World *world)
{
    const TvRequester by = {"acme", "owner", tv_config_for(world->config, "acme"),
                            .state = world->state};
    g_autofree char *volumes = tv_belongings_claim_volumes(&by, "owner", NULL);
    tv_volume_release(tv_volume_hold(volumes, "drafts", true, NULL));

    g_autofree char *images = g_build_filename(world->state, "tenants/acme/images", NULL);
    g_autofree char *index = g_build_filename(images, "index.json", NULL);
    g_autoptr(json_t) names = json_of("{'format': 1, 'names': {'toolchain': {'digest': '" DIGEST
                                      "', 'source': 's', 'created_at': 't'}}}");
    assert_true(tv_folder_make(images, NULL) && tv_json_save(index, names, NULL));
}

/* Gives the subject `owner` of the tenant `acme` one of each thing. */
static int set_up(void **state)
{
    World *world = *state = g_new0(World, 1);
    world->state = scratch_new();
    world->flags = tv_grant_new();
    configure(world, ACME_CONFIG);
    store_saves(world->state);
    store_files(world);
    assert_non_null(world->gate = tv_gate_open(world->state, NULL));
    assert_answer(world, OWNER, "secret_set", "{'name': 'OWN', 'value': '" OWN_VALUE "'}", "{}");
    assert_answer(world, OPERATOR, "secret_set", "{'name': 'TEAM', 'value': '" TENANTS_VALUE "'}",
                  "{}");
    tv_tally_add(tv_quota_tally(world->gate->sandboxes), "acme", &(TvConsumption){1000, 1024000, 1},
                 g_get_real_time());

    g_autoptr(json_t) shown =
        json_of("{'tenant': 'acme', 'subject': 'owner', 'destination': 'exec', 'rules': ['r']}");
    TvTicket ticket = {0};
    assert_true(tv_approvals_join(world->gate->approvals, &(TvAsking){shown, .life_ms = 3600000},
                                  &ticket, NULL));
    tv_approvals_leave(world->gate->approvals, &ticket);
    world->approval = ticket.question;
    tv_task_end(tv_tasks_add(world->gate->tasks, &(TvTaskOwner){"acme", "owner"}, &world->task),
                "{}", NULL);

    g_autoptr(json_t) arguments = json_of("{'tenant': 'acme', 'subject': 'owner'}");
    g_autofree char *said = answer_to(world, (Caller){"local", "uid:1", TV_ROLE_HOST},
                                      tv_operation_find("token_create"), arguments);
    g_autoptr(json_t) made = tv_json_parse(said, strlen(said), NULL);
    assert_non_null(world->token = g_strdup(tv_json_text(made, "id")));
    return 0;
}

static int tear_down(void **state)
{
    World *world = *state;
    tv_gate_close(world->gate);
    tv_draft_discard(world->state);
    tv_config_unref(world->config);
    tv_grant_free(world->flags);
    g_free(world->token);
    json_decref(world->task);
    g_free(world);
    return 0;
}

/* The same folder, in which acme has never been. */
static void empty(World *world)
{
    tv_gate_close(world->gate);
    tv_path_remove(world->state);
    assert_true(tv_folder_make(world->state, NULL));
    configure(world, BASE_CONFIG);
    assert_non_null(world->gate = tv_gate_open(world->state, NULL));
}

static json_t *filler(const TvField *field, const char *text)
{
    if (field->type == TV_TYPE_INTEGER || field->type == TV_TYPE_NUMBER)
        return json_integer((json_int_t)MAX(field->min, 1));
    if (field->type == TV_TYPE_TEXT_LIST)
        return json_pack("[s]", text);
    return field->type == TV_TYPE_FLAG ? json_false()
                                       : json_string(field->choices ? field->choices[0] : text);
}

/* What the operation requires, with `thing` in `field` if that is not NULL. */
static json_t *arguments_with(const TvOperation *operation, const TvField *field, const char *thing)
{
    json_t *arguments = json_object();
    for (const TvField *each = operation->arguments; each && each->name; each++)
        if (each == field || each->required)
            json_object_set_new(arguments, each->name, filler(each, each == field ? thing : "x"));
    return arguments;
}

/* The host's other operations would act on this machine, and take no handle. */
static bool can_name_a_thing(Caller caller, const TvField *field)
{
    return field->type == TV_TYPE_SANDBOX ||
           (caller.role != TV_ROLE_HOST && !field->choices &&
            (field->type == TV_TYPE_TEXT || field->type == TV_TYPE_TEXT_LIST));
}

static void try_one(const World *world, Caller caller, const TvOperation *operation,
                    const TvField *field, const char *thing, GPtrArray *answers)
{
    g_autoptr(json_t) arguments = arguments_with(operation, field, thing);
    g_autofree char *asked = tv_json_dump(arguments);
    g_autofree char *said = answer_to(world, caller, operation, arguments);
    g_ptr_array_add(answers, g_strjoin(" ", operation->name, asked, said, NULL));
}

/* Every operation, with each thing in each argument that could take it. */
static void try_things(const World *world, Caller caller, const char *const *things,
                       GPtrArray *answers)
{
    for (const TvOperation *const *each = tv_operations(); *each; each++)
        for (const TvField *field = (*each)->arguments; field && field->name; field++)
            for (const char *const *thing = things; *thing && can_name_a_thing(caller, field);
                 thing++)
                try_one(world, caller, *each, field, *thing, answers);
}

/* The same, and first with no thing. */
static void try_all(const World *world, Caller caller, const char *const *things,
                    GPtrArray *answers)
{
    for (const TvOperation *const *each = tv_operations(); *each && caller.role != TV_ROLE_HOST;
         each++)
        try_one(world, caller, *each, NULL, NULL, answers);
    try_things(world, caller, things, answers);
}

static void assert_all_is_there(const World *world)
{
    g_autofree char *task = g_strdup_printf("{'task': '%s'}", tv_json_text(world->task, "taskId"));
    assert_answer(world, OWNER, "task_get", task, "completed");
    assert_answer(world, OWNER, "sandbox_list", "{}", SANDBOX);
    assert_answer(world, OWNER, "snapshot_list", "{}", SNAPSHOT);
    assert_answer(world, OWNER, "volume_list", "{}", "\"drafts\"");
    assert_answer(world, OWNER, "secret_list", "{}", "\"OWN\"");
    assert_answer(world, OWNER, "image_list", "{}", "\"toolchain\"");
    assert_answer(world, OPERATOR, "secret_list", "{}", "\"TEAM\"");
    assert_answer(world, OPERATOR, "approval_list", "{}", world->approval.text);
    assert_answer(world, OPERATOR, "token_list", "{}", world->token);
    assert_answer(world, OPERATOR, "server_list", "{}", "\"ledger\"");
    /* One page does not reach back past all that the rivals have tried. */
    assert_answer(world, OPERATOR, "audit_read", "{'before': 100}", "secret_set");
    assert_answer(world, OPERATOR, "usage_report", "{}", "\"acme\"");
}

static void assert_has_searched(const GPtrArray *answers, const char *operation)
{
    for (guint i = 0; i < answers->len; i++)
        if (g_str_has_prefix(answers->pdata[i], operation) &&
            strstr(answers->pdata[i], "not_found: "))
            return;
    fail_msg("%s never got as far as looking for its thing", operation);
}

static void another_tenants_things_get_the_answers_of_unknown_ones(void **state)
{
    World *world = *state;
    /* Each has the owner's name, in a tenant of its own. */
    static const Caller RIVALS[] = {{"rival-1", "owner", TV_ROLE_AGENT},
                                    {"rival-2", "owner", TV_ROLE_USER},
                                    {"rival-3", "owner", TV_ROLE_OPERATOR},
                                    {"rival-4", "owner", TV_ROLE_OPERATOR, "acme"},
                                    {"local", "owner", TV_ROLE_HOST}};
    const char *const things[] = {SANDBOX,      SNAPSHOT,
                                  "monday",     world->approval.text,
                                  world->token, tv_json_text(world->task, "taskId"),
                                  "drafts",     "owner/drafts",
                                  "toolchain",  "ledger",
                                  "OWN",        "TEAM",
                                  OWN_VALUE,    TENANTS_VALUE,
                                  "acme",       NULL};
    g_autoptr(GPtrArray) with = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) without = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(RIVALS); i++)
        try_all(world, RIVALS[i], things, with);
    assert_all_is_there(world);
    empty(world);
    for (size_t i = 0; i < G_N_ELEMENTS(RIVALS); i++)
        try_all(world, RIVALS[i], things, without);

    int unknown = 0;
    for (guint i = 0; i < with->len; i++) {
        assert_string_equal(with->pdata[i], without->pdata[i]);
        unknown += strstr(with->pdata[i], "there is no sandbox " SANDBOX) != NULL;
    }
    /* The filler must not be what is refused. */
    int expected = 0;
    for (const TvOperation *const *each = tv_operations(); *each; each++)
        for (const TvField *field = (*each)->arguments; field && field->name; field++)
            expected += field->type != TV_TYPE_SANDBOX ? 0
                                                       : 1 + ((*each)->role <= TV_ROLE_OPERATOR) +
                                                             ((*each)->role <= TV_ROLE_USER) +
                                                             ((*each)->role == TV_ROLE_AGENT);
    assert_true(expected > 0);
    assert_int_equal(unknown, expected);
    static const char *const SEEKERS[] = {"snapshot_remove", "sandbox_create", "approval_allow",
                                          "token_revoke",    "task_cancel",    "volume_remove",
                                          "image_remove",    "server_diff",    "secret_remove"};
    for (size_t i = 0; i < G_N_ELEMENTS(SEEKERS); i++)
        assert_has_searched(with, SEEKERS[i]);
}

/* Each thing is tried against a decoy, which differs from it in one character. */
static void so_do_those_of_another_subject(void **state)
{
    const World *world = *state;
    const char *const things[] = {SANDBOX,
                                  SNAPSHOT,
                                  "monday",
                                  "owner/drafts",
                                  "drafts",
                                  world->approval.text,
                                  tv_json_text(world->task, "taskId")};
    for (size_t i = 0; i < G_N_ELEMENTS(things); i++) {
        g_autofree char *decoy = g_strdup(things[i]);
        char *changed = &decoy[strlen(decoy) - 2];
        *changed = *changed == 'b' ? 'c' : 'b';
        g_autoptr(GPtrArray) real = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GPtrArray) unknown = g_ptr_array_new_with_free_func(g_free);
        try_things(world, COLLEAGUE, (const char *[]){things[i], NULL}, real);
        try_things(world, COLLEAGUE, (const char *[]){decoy, NULL}, unknown);
        for (guint j = 0; j < real->len; j++) {
            g_autoptr(GString) expected = g_string_new(unknown->pdata[j]);
            g_string_replace(expected, decoy, things[i], 0);
            /* Images are the whole tenant's, and a random handle may be nearer to either. */
            g_autoptr(GString) said = g_string_new(real->pdata[j]);
            g_string_replace(said, "name is toolchain", "name is default", 0);
            g_string_replace(expected, "name is toolchain", "name is default", 0);
            assert_string_equal(said->str, expected->str);
        }
    }
    assert_all_is_there(world);
}

static void each_operation_needs_its_role(void **state)
{
    /* Whether the row's role may call what needs the column's. */
    static const char *const MAY[] = {"y-----", "yy----", "yyy---", "yy-y--", "yyyyy-"};
    /* Arguments are checked after the role, so that no handler runs. */
    g_autoptr(json_t) arguments = json_of("{'no_such_argument': 1}");
    for (const TvOperation *const *each = tv_operations(); *each; each++) {
        for (int role = TV_ROLE_AGENT; role <= TV_ROLE_HOST; role++) {
            g_autofree char *said =
                answer_to(*state, (Caller){"acme", "owner", (TvRole)role}, *each, arguments);
            const bool may = role == TV_ROLE_HOST || MAY[role][(*each)->role] == 'y';
            assert_contains(said, may ? "invalid: " : "denied: ");
        }
    }
    TvCall both = {0};
    tv_call_hold(&both, TV_HOLDS_APPROVER | TV_HOLDS_AUDITOR);
    assert_true(tv_call_has_role(&both, TV_ROLE_APPROVER) &&
                tv_call_has_role(&both, TV_ROLE_AUDITOR));
    assert_false(tv_call_has_role(&both, TV_ROLE_OPERATOR));
}

static void a_remote_caller_reaches_nothing_of_the_host(void **state)
{
    World *world = *state;
    static const char *const CALLS[][2] = {
        {"secret_set", "{'name': 'A', 'file': '/dev/null'}"},
        {"secret_set", "{'name': 'A', 'command': 'true'}"},
        {"server_offer", "{'spec': '{}'}"},
        {"server_listen", "{'spec': '{}'}"},
        {"server_request", "{'spec': '{}'}"},
        {"server_verify", "{'server': 'ledger', 'signers': '/dev/null'}"},
        {"server_verify", "{'server': 'ledger', 'revoked': '/dev/null'}"},
        {"image_import", "{}"},
        {"image_build", "{}"},
        {"port_open", "{}"},
        {"trust_set", "{}"},
        {"secret_compare", "{}"},
        {"token_create", "{}"},
        {"daemon_stop", "{}"},
        {"daemon_drain", "{}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CALLS); i++)
        assert_answer(world, (Caller){"local", "a", TV_ROLE_OPERATOR}, CALLS[i][0], CALLS[i][1],
                      "reaches the server's host");
    g_autofree char *volumes = answer(world, OPERATOR, "volume_list", "{}");
    assert_null(strstr(volumes, world->state));

    world->flags->limits.cpus = 2;
    assert_answer(world, OPERATOR, "sandbox_list", "{}", "cannot add to it");
    assert_answer(world, (Caller){"local", "uid:1", TV_ROLE_HOST, "acme"}, "volume_list", "{}",
                  world->state);
}

static void a_colleague_has_only_what_the_tenant_shares(void **state)
{
    World *world = *state;
    const char *const sandbox = "{'sandbox': '" SANDBOX "'}";
    assert_answer(world, COLLEAGUE, "sandbox_list", "{}", "[]");
    assert_answer(world, COLLEAGUE, "snapshot_list", "{}", "[]");
    assert_answer(world, COLLEAGUE, "volume_list", "{}", "[]");
    assert_answer(world, COLLEAGUE, "secret_list", "{}", "[]");
    assert_answer(world, COLLEAGUE, "sandbox_pause", sandbox, "there is no sandbox");
    assert_answer(world, COLLEAGUE, "snapshot_remove", "{'snapshot': '" SNAPSHOT "'}",
                  "there is no");
    assert_answer(world, COLLEAGUE, "volume_remove", "{'name': 'owner/drafts'}", "there is no");
    assert_answer(world, COLLEAGUE, "secret_remove", "{'name': 'TEAM'}", "there is no");
    assert_all_is_there(world);

    configure(world, BASE_CONFIG "tenant_defaults: {share: [snapshots, volumes]}");
    assert_answer(world, COLLEAGUE, "sandbox_pause", sandbox, "there is no sandbox");
    assert_answer(world, COLLEAGUE, "volume_remove", "{'name': 'drafts'}", "ask an operator");
    assert_answer(world, (Caller){"rival", "owner"}, "snapshot_list", "{}", "[]");
    assert_answer(world, COLLEAGUE, "snapshot_remove", "{'snapshot': 'monday'}", "\"" SNAPSHOT);
    configure(world, BASE_CONFIG "tenant_defaults: {share: sandboxes}");
    assert_answer(world, (Caller){"rival", "owner"}, "sandbox_pause", sandbox,
                  "there is no sandbox");
    assert_answer(world, COLLEAGUE, "sandbox_pause", sandbox, "\"paused\"");
}

static void roles_look_after_things_but_not_into_them(void **state)
{
    const Caller auditor = {"acme", "eve", TV_ROLE_AUDITOR};
    const char *const sandbox = "{'sandbox': '" SANDBOX "'}";
    assert_answer(*state, auditor, "sandbox_list", "{}", "\"subject\":\"owner\"");
    assert_answer(*state, auditor, "sandbox_destroy", sandbox, "there is no sandbox");
    assert_answer(*state, OPERATOR, "sandbox_fork", sandbox, "there is no sandbox");
    assert_answer(*state, OPERATOR, "read_file", "{'sandbox': '" SANDBOX "', 'path': '/a'}",
                  "there is no sandbox");
    assert_answer(*state, OPERATOR, "sandbox_create", "{'from': '" SNAPSHOT "'}", "there is no");
    assert_answer(*state, OPERATOR, "snapshot_remove", "{'snapshot': 'monday'}", "there is no");
    assert_answer(*state, OPERATOR, "snapshot_remove", "{'snapshot': '" SNAPSHOT "'}",
                  "\"" SNAPSHOT);
    assert_answer(*state, OPERATOR, "sandbox_destroy", sandbox, "\"" SANDBOX);
    assert_answer(*state, OPERATOR, "volume_list", "{}", "\"owner/drafts\"");
    assert_answer(*state, OPERATOR, "volume_remove", "{'name': 'owner/drafts'}", "{}");
    assert_answer(*state, OWNER, "volume_list", "{}", "[]");
}

static void roles_hold_in_the_tenants_that_theirs_oversees(void **state)
{
    World *world = *state;
    configure(world, ACME_CONFIG "  platform: {oversees: '*'}\n  finance: {oversees: [beta]}\n");
    assert_answer(world, (Caller){"platform", "a", TV_ROLE_OPERATOR, "acme"}, "sandbox_list", "{}",
                  SANDBOX);
    assert_answer(world, (Caller){"local", "a", TV_ROLE_APPROVER, "acme"}, "approval_list", "{}",
                  world->approval.text);
    assert_answer(world, (Caller){"platform", "a", TV_ROLE_AUDITOR}, "usage_report", "{}",
                  "\"acme\"");
    assert_answer(world, (Caller){"platform", "a", TV_ROLE_AUDITOR, "beta"}, "usage_report", "{}",
                  "[]");
    assert_answer(world, (Caller){"finance", "a", TV_ROLE_AUDITOR}, "usage_report", "{}", "[]");
    g_autofree char *listed =
        answer(world, (Caller){"platform", "a", TV_ROLE_USER}, "tenant_list", "{}");
    assert_true(strstr(listed, "platform") && !strstr(listed, "acme"));

    static const Caller REFUSED[] = {{"platform", "a", TV_ROLE_USER, "acme"},
                                     {"local", "a", TV_ROLE_AGENT, "acme"},
                                     {"finance", "a", TV_ROLE_OPERATOR, "acme"},
                                     {"platform", "a", TV_ROLE_OPERATOR, "local"}};
    for (size_t i = 0; i < G_N_ELEMENTS(REFUSED); i++)
        assert_answer(world, REFUSED[i], "sandbox_list", "{}", "holds no role in the tenant");
    assert_answer(world, (Caller){"platform", "a", TV_ROLE_OPERATOR, "acme"}, "sandbox_create",
                  "{}", "do not cover");
    assert_answer(world, (Caller){"local", "a", TV_ROLE_HOST, "../x"}, "image_list", "{}",
                  "a tenant's name has");
    assert_false(tv_identity_is_subject("local/uid:1"));
}

static void assert_value(TvVault *vault, const char *name, const char *expected)
{
    g_autoptr(TvSecretValue) value = tv_vault_value(vault, name, NULL);
    assert_string_equal(value ? value : "none", expected);
}

static void a_subjects_secret_stands_before_its_tenants(void **state)
{
    const World *world = *state;
    TvSandboxes *all = world->gate->sandboxes;
    const char *const write =
        "{'sandbox': '" SANDBOX "', 'path': '/a', 'content': '" TENANTS_VALUE "'}";
    assert_answer(world, OWNER, "write_file", write, "TEAM");
    assert_answer(world, OWNER, "exec", "{'command': '" OWN_VALUE "'}", "OWN");
    assert_answer(world, COLLEAGUE, "exec", "{'command': '" OWN_VALUE "'}", "no_setup");
    assert_answer(world, OPERATOR, "secret_set", "{'name': 'LATER', 'value': 'dummy-set-later-on'}",
                  "{}");
    assert_answer(world, OWNER, "exec", "{'command': 'dummy-set-later-on'}", "LATER");

    assert_answer(world, OWNER, "secret_set", "{'name': 'TEAM', 'value': 'dummy-override'}", "{}");
    assert_value(tv_sandboxes_vault(all, "acme", "owner"), "TEAM", "dummy-override");
    assert_value(tv_sandboxes_vault(all, "acme", "colleague"), "TEAM", TENANTS_VALUE);
    assert_value(tv_sandboxes_vault(all, "acme", "colleague"), "OWN", "none");
    assert_value(tv_sandboxes_vault(all, "local", "owner"), "TEAM", "none");

    /* A record that is moved to another tenant does not open. */
    TvStore *store = tv_store_open(world->state, NULL);
    g_autoptr(json_t) records = tv_store_list(store, "secret acme", NULL);
    assert_true(tv_store_put(store, "secret thief", "TEAM", json_object_get(records, "TEAM"),
                             TV_OUTLIVE_DAEMON, NULL));
    tv_store_close(store);
    assert_true(tv_vault_check_has(tv_sandboxes_vault(all, "thief", NULL), "TEAM", NULL));
    assert_value(tv_sandboxes_vault(all, "thief", NULL), "TEAM", "none");

    for (int i = 0; i <= TV_OWN_SECRETS_MAX; i++) {
        g_autofree char *one = g_strdup_printf("{'name': 'S%d', 'value': 'dummy-value'}", i);
        assert_answer(world, COLLEAGUE, "secret_set", one,
                      i < TV_OWN_SECRETS_MAX ? "{}" : "remove one");
    }
}

static void quotas_are_checked_before_a_vm_starts(void **state)
{
    static const char *const CASES[][2] = {
        {"max_memory: 256M", "512 MiB of memory, over its quota of 256"},
        {"max_disk: 4G", "8193 MiB of disk, over its quota of 4096"},
        {"monthly: {vcpu: 1s}", "raise monthly.vcpu"},
        {"monthly: {gib: 1s}", "raise monthly.gib"},
        /* The save has no files, so this is as far as a resume can get. */
        {"max_memory: 512M, max_disk: 9G, max_cpus: 1, max_sandboxes: 1, monthly: {vcpu: 2s, gib: "
         "2s}",
         "damaged: "},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        g_autofree char *text = g_strdup_printf(BASE_CONFIG "tenants: {acme: {%s}}", CASES[i][0]);
        configure(*state, text);
        assert_answer(*state, OWNER, "sandbox_resume", "{'sandbox': '" SANDBOX "'}", CASES[i][1]);
    }
}

static void volumes_count_against_the_disk_quota(void **state)
{
    World *world = *state;
    const char *const sandbox = "{'sandbox': '" SANDBOX "'}";
    const TvRequester by = {"acme", "owner", tv_config_for(world->config, "acme"),
                            .state = world->state};
    g_autofree char *volumes = tv_belongings_volumes(&by, "owner");
    g_autofree char *volume = tv_volume_path(volumes, "drafts");
    g_autofree char *file = g_build_filename(volume, "large", NULL);
    g_autofree char *bytes = g_malloc(3 * TV_MIB);
    /* A file system may compress anything more regular. */
    for (int64_t i = 0; i < 3 * TV_MIB; i++)
        bytes[i] = (char)g_random_int();
    assert_true(tv_file_replace(file, bytes, 3 * TV_MIB, NULL));
    assert_int_equal(chmod(volume, 0), 0);

    configure(world, BASE_CONFIG "tenant_defaults: {max_disk: 8194M}");
    assert_answer(world, OWNER, "sandbox_resume", sandbox, "8196 MiB of disk");
    assert_answer(world, (Caller){"rival", "owner", TV_ROLE_USER}, "tenant_list", "{}",
                  "\"disk_bytes\":0");
    assert_answer(world, OWNER, "volume_remove", "{'name': 'drafts'}", "{}");
    assert_answer(world, OWNER, "sandbox_resume", sandbox, "damaged: ");
}

static void the_policy_judges_a_tokens_own_work_too(void **state)
{
    configure(*state,
              BASE_CONFIG "policy: {rules: [{name: no-agents, effect: deny, roles: [agent]}]}");
    assert_answer(*state, OWNER, "sandbox_list", "{}", "no-agents");
    assert_answer(*state, OPERATOR, "sandbox_list", "{}", SANDBOX);
    configure(*state, BASE_CONFIG "policy: {default: deny}");
    assert_answer(*state, OWNER, "copy_out", "{'sandbox': '" SANDBOX "', 'path': '/a'}",
                  "Nothing was done");
    assert_answer(*state, OPERATOR, "secret_list", "{}", "\"TEAM\"");
}

/* `policy check` must give the gate's `refusal` in the same words, or with none, allow. */
static void assert_check_agrees(const World *world, Caller caller, const char *operation,
                                const char *arguments, const char *refusal)
{
    g_autofree char *text = g_strdelimit(g_strdup(arguments), "'", '"');
    g_autoptr(json_t) written =
        json_pack("{ss ss ss ss ss}", "tool", operation, "arguments", text, "tenant", caller.tenant,
                  "subject", caller.subject, "role", tv_role_names[caller.role]);
    g_autoptr(json_t) result = tv_trial_run(world->config, &(TvSetting){written}, NULL);
    assert_string_equal(tv_json_text(result, "decision"), refusal ? "deny" : "allow");
    if (refusal)
        assert_contains(refusal, tv_json_text(result, "why"));
}

/* With no `rule` the call must pass the policy; it then fails, as this sandbox cannot wake. */
static void assert_ruled(const World *world, Caller caller, const char *operation,
                         const char *arguments, const char *rule)
{
    g_autofree char *all = g_strconcat("{'sandbox': '" SANDBOX "', ", arguments, "}", NULL);
    g_autofree char *said = answer(world, caller, operation, all);
    if (rule)
        assert_contains(said, rule);
    else if (g_str_has_prefix(said, "denied") || g_str_has_prefix(said, "invalid"))
        fail_msg("%s was refused: %s", operation, said);
    if (!rule || g_str_has_prefix(said, "denied"))
        assert_check_agrees(world, caller, operation, all, rule ? said : NULL);
}

static void a_tools_rules_hold_for_the_command_lines_ways_to_do_the_same(void **state)
{
    configure(
        *state, BASE_CONFIG
        "policy:\n  rules:\n"
        "  - {name: no-keys, effect: deny, tools: [read_file, write_file],"
        " when: {path: {present: true, under: /a/keys}}}\n"
        "  - {name: no-reads, effect: deny, tools: [process], when: {action: {equals: read}}}\n"
        "  - {name: no-input, effect: deny, tools: [process, exec],"
        " when: {input: {present: true, pattern: rm}}}\n"
        "  - {name: no-stdin, effect: deny, tools: [exec],"
        " when: {stdin: {present: true, pattern: rm}}}\n"
        "  - {name: no-rm, effect: deny, tools: [exec],"
        " when: {argv: {present: true, equals: rm}}}\n");
    assert_ruled(*state, OWNER, "copy_out", "'path': '/a/keys/1'", "no-keys");
    assert_ruled(*state, OWNER, "copy_out", "'path': '/a'", "no-keys");
    assert_ruled(*state, OWNER, "copy_in", "'path': '/a', 'name': 'keys'", "no-keys");
    assert_ruled(*state, OWNER, "copy_in", "'path': '/b', 'name': '../a'", "a single name");
    assert_ruled(*state, OWNER, "process_output", "'process': 1", "no-reads");
    assert_ruled(*state, OWNER, "process_input", "'process': 1", "no-input");
    assert_ruled(*state, OWNER, "command_write", "'pid': 1, 'input_base64': 'cm0='", "no-input");
    assert_ruled(*state, OWNER, "exec", "'argv': ['sh'], 'attach': true", "no-stdin");
    assert_ruled(*state, OWNER, "exec", "'argv_base64': ['cm0=']", "no-rm");
    assert_ruled(*state, OWNER, "exec", "'argv': ['ls'], 'argv_base64': ['cm0=']", "give one");
    assert_ruled(*state, OWNER, "exec", "'argv': ['sh'], 'attach': true, 'stdin': ''", "give one");
    assert_ruled(*state, OWNER, "exec", "'argv': ['ls']", NULL);
    const Caller operator= {OWNER.tenant, OWNER.subject, TV_ROLE_OPERATOR};
    assert_ruled(*state, operator, "copy_out", "'path': '/a'", NULL);

    configure(*state, BASE_CONFIG "policy: {default: deny, rules: [{name: out, effect: allow,"
                                  " tools: [copy_out], when: {tree: {under: /out}}}]}");
    assert_ruled(*state, OWNER, "copy_out", "'path': '/out/a'", NULL);
    assert_ruled(*state, OWNER, "copy_out", "'path': '/'", "Nothing was done");
}

static void an_argument_that_is_not_known_yet_does_not_pass_for_absent(void **state)
{
    configure(*state, BASE_CONFIG "policy:\n  rules:\n"
                                  "  - {name: no-rm, effect: deny, tools: [exec],"
                                  " when: {argv.0: {present: true, equals: rm}}}\n"
                                  "  - {name: no-scripts, effect: deny, tools: [write_file],"
                                  " when: {content: {present: true, pattern: '^#!'}}}\n");
    assert_ruled(*state, OWNER, "exec", "'argv_base64': ['cm0=']", "no-rm");
    assert_ruled(*state, OWNER, "exec", "'argv': ['ls']", NULL);
    assert_ruled(*state, OWNER, "copy_in", "'path': '/a', 'name': 'b'", "content is not known");
    assert_ruled(*state, OWNER, "file_upload", "'path': '/a'", "content is not known");
    assert_ruled(*state, OWNER, "write_file", "'path': '/a', 'content': 'text'", NULL);
    assert_ruled(*state, OWNER, "copy_out", "'path': '/a'", NULL);
}

static void redaction_does_not_hide_the_folders_that_a_rename_reaches(void **state)
{
    configure(*state, BASE_CONFIG "policy:\n  scan: {arguments: {credentials: redact}}\n"
                                  "  rules: [{name: no-keys, effect: deny, tools: [write_file],"
                                  " when: {path: {under: /a/keys}}}]\n");
    g_autofree char *key = g_strconcat("AKIA", "Q3ZT7WLM4XNB2RDC", NULL);
    g_autofree char *guarded = g_strdup_printf("'path': '/a', 'to': '/b/%s'", key);
    g_autofree char *unguarded = g_strdup_printf("'path': '/c', 'to': '/b/%s'", key);
    assert_ruled(*state, OWNER, "file_move", guarded, "no-keys");
    assert_ruled(*state, OWNER, "file_move", unguarded, "in arguments: redacted]invalid");
}

static void the_names_in_a_tokens_copy_are_scanned(void **state)
{
    static const char *const CALLS[][2] = {
        {"copy_in", "'path': '/" TENANTS_VALUE "', 'name': 'b'"},
        {"copy_in", "'path': '/a', 'name': '" TENANTS_VALUE "'"},
        {"copy_out", "'path': '/" TENANTS_VALUE "'"},
        {"copy_out", "'path': '/a', 'host': '/" TENANTS_VALUE "'"},
    };
    const Caller as_operator = {OWNER.tenant, OWNER.subject, TV_ROLE_OPERATOR};
    for (size_t i = 0; i < G_N_ELEMENTS(CALLS); i++) {
        g_autofree char *all = g_strconcat("{'sandbox': '" SANDBOX "', ", CALLS[i][1], "}", NULL);
        assert_answer(*state, OWNER, CALLS[i][0], all, "scan.arguments.secrets");
        assert_ruled(*state, as_operator, CALLS[i][0], CALLS[i][1], NULL);
    }
    assert_ruled(*state, OWNER, "copy_in", "'path': '/a', 'name': 'b'", NULL);
}

#define IN_A_WORLD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_WORLD(another_tenants_things_get_the_answers_of_unknown_ones),
        IN_A_WORLD(so_do_those_of_another_subject),
        IN_A_WORLD(each_operation_needs_its_role),
        IN_A_WORLD(a_remote_caller_reaches_nothing_of_the_host),
        IN_A_WORLD(a_colleague_has_only_what_the_tenant_shares),
        IN_A_WORLD(roles_look_after_things_but_not_into_them),
        IN_A_WORLD(roles_hold_in_the_tenants_that_theirs_oversees),
        IN_A_WORLD(a_subjects_secret_stands_before_its_tenants),
        IN_A_WORLD(quotas_are_checked_before_a_vm_starts),
        IN_A_WORLD(volumes_count_against_the_disk_quota),
        IN_A_WORLD(the_policy_judges_a_tokens_own_work_too),
        IN_A_WORLD(a_tools_rules_hold_for_the_command_lines_ways_to_do_the_same),
        IN_A_WORLD(an_argument_that_is_not_known_yet_does_not_pass_for_absent),
        IN_A_WORLD(redaction_does_not_hide_the_folders_that_a_rename_reaches),
        IN_A_WORLD(the_names_in_a_tokens_copy_are_scanned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
