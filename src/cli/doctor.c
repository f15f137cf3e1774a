/* toolvm doctor */
#include "base/places.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/call.h"
#include "image/setup.h"
#include "vm/arch.h"
#include "vm/isolation.h"
#include "vm/jail.h"
#include "vm/room.h"

#include <stdio.h>

#define DETAIL_MAX 2000

typedef enum {
    SOUND,
    NOTEWORTHY, /* toolvm works, with less */
    FAULTY,
} Finding;

static const char *const FINDINGS[] = {[SOUND] = "ok", [NOTEWORTHY] = "note", [FAULTY] = "fault"};

static void report(json_t *checks, const char *name, Finding finding, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

static void report(json_t *checks, const char *name, Finding finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(checks, json_pack("{ss ss so}", "check", name, "status",
                                            FINDINGS[finding], "detail", tv_cli_word(detail)));
}

static void report_unless(json_t *checks, const char *name, const GError *error, const char *sound)
{
    report(checks, name, error ? FAULTY : SOUND, "%s", error ? error->message : sound);
}

static void check_programs(json_t *checks)
{
    static const struct {
        const char *name;
        const char *needed_for; /* NULL when nothing works without it */
    } PROGRAMS[] = {{TV_ARCH_QEMU}, {"qemu-img"},    {"bwrap"},
                    {"mke2fs"},     {"git", "diff"}, {"skopeo", "image import"}};
    const size_t before = json_array_size(checks);
    for (size_t i = 0; i < G_N_ELEMENTS(PROGRAMS); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *path = tv_program_find(PROGRAMS[i].name, &error);
        if (!path && PROGRAMS[i].needed_for)
            report(checks, "programs", NOTEWORTHY, "for `toolvm %s`: %s", PROGRAMS[i].needed_for,
                   error->message);
        else if (!path)
            report(checks, "programs", FAULTY, "%s", error->message);
    }
    if (json_array_size(checks) == before)
        report(checks, "programs", SOUND, "QEMU, bubblewrap and the rest are installed");
}

static void check_jail(json_t *checks)
{
    g_autoptr(GError) error = NULL;
    tv_jail_check_host(&error);
    report_unless(checks, "jail", error, "user namespaces and seccomp work");
}

static void check_config_and_isolation(json_t *checks)
{
    g_autofree char *path = tv_place_config();
    g_autoptr(GError) error = NULL;
    g_autoptr(TvConfig) config = tv_config_load(path, &error);
    g_autofree char *sound =
        g_strconcat(path, access(path, F_OK) ? " is absent, as it may be" : "", NULL);
    report_unless(checks, "config", error, sound);
    g_clear_error(&error);

    TvIsolation chosen = TV_ISOLATION_AUTO;
    const TvIsolation wanted = config ? config->isolation : TV_ISOLATION_AUTO;
    if (!tv_isolation_choose(tv_host_cpu(), wanted, &chosen, &error) ||
        chosen == TV_ISOLATION_HARDWARE)
        report_unless(checks, "isolation", error, "hardware (KVM)");
    else
        report(checks, "isolation", NOTEWORTHY,
               "emulated, %s. Guests are slower, and the jail alone is the boundary",
               wanted == TV_ISOLATION_EMULATED
                   ? "as the config asks"
                   : "since the CPU shows neither vmx nor svm; for KVM, turn on virtualisation in "
                     "the firmware, or nested virtualisation in a VM");
}

static void check_image(json_t *checks)
{
    g_autofree char *cache = tv_place_cache();
    g_autoptr(GError) error = NULL;
    G_GNUC_UNUSED g_autoptr(TvImage) image = tv_setup_image(cache, &error);
    g_autoptr(GError) obstacle = NULL;
    if (!g_error_matches(error, TV_ERROR, TV_ERROR_NO_SETUP))
        report_unless(checks, "image", error, cache);
    else if (tv_setup_check_host(cache, &obstacle))
        report(checks, "image", NOTEWORTHY, "%s", error->message);
    else
        report(checks, "image", FAULTY, "%s", obstacle->message);
}

static void check_state_and_room(json_t *checks)
{
    g_autofree char *state = tv_place_state();
    g_autofree char *nearest = g_strdup(state);
    while (access(nearest, F_OK) < 0 && strlen(nearest) > 1) {
        g_autofree char *child = nearest;
        nearest = g_path_get_dirname(child);
    }
    if (g_file_test(nearest, G_FILE_TEST_IS_DIR) && access(nearest, W_OK | X_OK) == 0)
        report(checks, "state", SOUND, "%s", state);
    else
        report(checks, "state", FAULTY,
               "%s is no folder that you can write in; set TOOLVM_HOME to one", nearest);

    const TvRoom room = tv_room_measure(nearest);
    g_autoptr(GError) error = NULL;
    tv_room_check(&room, &(TvShape){TV_MEMORY_MB_DEFAULT, 1, TV_DISK_MB_DEFAULT}, &error);
    g_autofree char *memory = tv_size_format(room.memory_mb * TV_MIB);
    g_autofree char *disk = tv_size_format(room.disk_mb * TV_MIB);
    g_autofree char *sound = g_strdup_printf("%s of memory and %s of disk are free", memory, disk);
    report_unless(checks, "room", error, sound);
}

static void check_daemon(json_t *checks)
{
    const TvClientRequest request = {"daemon_status", .door = "cli", TV_ROLE_OPERATOR,
                                     .cancel_fd = -1, .only_if_running = true};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) status = tv_client_call(&request, &error);
    if (status)
        report(checks, "daemon", SOUND, "running; sandboxes awake: %d, VMs ready: %d",
               (int)tv_json_integer(status, "running", 0),
               (int)tv_json_integer(status, "pooled", 0));
    else if (error->code == TV_ERROR_ENDED)
        report(checks, "daemon", SOUND, "not running; any command starts it");
    else
        report(checks, "daemon", FAULTY, "%s", error->message);

    if (tv_json_flag(status, "cgroups"))
        report(checks, "cgroups", SOUND, "each jail's memory, CPU and processes are capped");
    else
        report(
            checks, "cgroups", NOTEWORTHY,
            "none is delegated, so a guest's limits hold but its QEMU has no caps. For them, run "
            "`toolvm stop`, then `systemd-run --user -p Delegate=yes toolvm daemon`");
}

int tv_cli_doctor(int argc, char **argv)
{
    bool json = false;
    const TvOption options[] = {{"json", 0, NULL, "print JSON", .flag = &json}, {0}};
    const TvUsage usage = {"doctor [--json]",
                           "Checks what toolvm needs of this host, and prints each cure.\n"
                           "It exits with 1 if it finds a fault.",
                           options};
    int status = 0;
    g_auto(GStrv) operands = tv_cli_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(json_t) checks = json_array();
    check_programs(checks);
    check_jail(checks);
    check_config_and_isolation(checks);
    check_image(checks);
    check_state_and_room(checks);
    check_daemon(checks);
    if (json)
        tv_cli_print_json(checks);
    status = 0;
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        g_autofree char *detail = tv_text_printable(tv_json_text(check, "detail"), DETAIL_MAX);
        if (!json)
            printf("%-6s %-10s %s\n", tv_json_text(check, "status"), tv_json_text(check, "check"),
                   detail);
        if (g_str_equal(tv_json_text(check, "status"), FINDINGS[FAULTY]))
            status = TV_EXIT_FAULT_FOUND;
    }
    return status;
}
