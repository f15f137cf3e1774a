/* Starts the daemon's parts, joins them, and ends them in order. */
#include "daemon/daemon.h"

#include "base/file.h"
#include "base/late.h"
#include "base/places.h"
#include "base/program.h"
#include "cluster/ask.h"
#include "daemon/connection.h"
#include "daemon/forward.h"
#include "daemon/route.h"
#include "daemon/socket.h"
#include "gate/gate.h"
#include "gate/move.h"
#include "gate/ops/ops.h"
#include "gate/templates/builds.h"
#include "servers/servers.h"
#include "vm/cgroup.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#define ROUND_MS 1000
#define DRAIN_ROUND_MS 50
#define LINK_IDLE_MS 60000
#define RETRY_US 20000
#define LOG_BYTES_MAX TV_MIB
#define LARGE_BLOCK_BYTES (512 * 1024)
#define PID_FILE "daemon.pid"

/* A process is at most one daemon, and signal handlers must reach it. */
static TvGate *gate;
static TvLiveConfigs *configs;
static int stop_bell = -1;
static _Atomic int64_t idle_exit_ms = 60000;

static struct {
    GMutex lock;
    GCond paused;
    json_t *losses; /* NULL until the sandboxes are paused */
} ending;

static void on_signal(int number)
{
    const int saved = errno;
    if (number == SIGUSR1)
        tv_link_hold_back();
    eventfd_write(stop_bell, 1);
    errno = saved;
}

static json_t *stop_and_wait(void)
{
    eventfd_write(stop_bell, 1);
    TV_LOCKED(&ending.lock);
    while (!ending.losses)
        g_cond_wait(&ending.paused, &ending.lock);
    return json_deep_copy(ending.losses);
}

static json_t *pause_sandboxes(void)
{
    tv_builds_wind_down(gate->builds);
    tv_servers_wind_down(gate->servers);
    return tv_sandboxes_wind_down(gate->sandboxes);
}

/* Closes the site, and gives the losses. A node that drains keeps its link until its shards have
 * moved, so that the others know to wait for them. */
static json_t *close_down(TvSite *site, const TvRequester *own)
{
    if (!site || !tv_cluster_is_on() || !tv_link_holds_back()) {
        g_clear_pointer(&site, tv_site_close);
        return pause_sandboxes();
    }
    tv_site_hang_up(site);
    json_t *losses = pause_sandboxes();
    g_autoptr(TvConfig) config = tv_live_config(configs, own->config_path, NULL, NULL);
    tv_moves_depart(gate, own->state, config, losses);
    tv_site_close(site);
    return losses;
}

static void announce_end(json_t *losses)
{
    for (size_t i = 0; i < json_array_size(losses); i++)
        g_message("%s", json_string_value(json_array_get(losses, i)));
    TV_LOCKED(&ending.lock);
    ending.losses = losses;
    g_cond_broadcast(&ending.paused);
}

static json_t *submit_telling(const TvCall *call, const TvProgress *of_config, GError **error)
{
    g_autofree char *warning = NULL;
    g_autoptr(TvConfig) config = tv_live_config_in(configs, call->by.config_path, call->by.state,
                                                   call->by.folder, &warning, error);
    if (!config)
        return NULL;
    if (config->cluster.folder && !tv_cluster_is_on()) {
        tv_set_error(error, TV_ERROR_CONFLICT,
                     "the config has `cluster:`, and the daemon started without; restart it");
        return NULL;
    }
    if (warning)
        tv_progress(of_config, "%s", warning);
    idle_exit_ms = config->idle_exit_ms;
    TvCall configured = *call;
    configured.by.config = config;
    return tv_route_call(gate, &configured, error);
}

static json_t *submit(const TvCall *call, GError **error)
{
    return submit_telling(call, call->by.warnings, error);
}

/* A flaw in the config is no remote caller's business; the site's log tells of it. */
static json_t *submit_remote(const TvCall *call, GError **error)
{
    return submit_telling(call, NULL, error);
}

static void prepare_process(bool has_site)
{
    umask(077);
    prctl(PR_SET_NAME, "toolvm");
    /* Left to itself, glibc raises both once a save has freed its buffers, and each of its arenas
     * then keeps megabytes for good. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, LARGE_BLOCK_BYTES);
    tv_program_allow_many_files();
    tv_late_load_all();
    stop_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    /* It asks a server to reload, which this one does by itself. */
    sigaction(SIGHUP, has_site ? &(struct sigaction){.sa_handler = SIG_IGN} : &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
}

static bool claim_folder(const char *state, GError **error)
{
    struct stat status;
    if (!tv_folder_make(state, error))
        return false;
    return (stat(state, &status) == 0 && status.st_uid == geteuid()) ||
           tv_fail(error, TV_ERROR_DENIED,
                   "%s is another user's; set TOOLVM_HOME to a folder of your own", state);
}

/* Waits while the lock's holder is starting or leaving. TV_ERROR_CONFLICT once it listens. */
static int take_lock(const char *state, GError **error)
{
    g_autofree char *path = g_build_filename(state, "daemon.lock", NULL);
    for (;; g_usleep(RETRY_US)) {
        g_autoptr(GError) failure = NULL;
        const int lock = tv_file_lock(path, false, &failure);
        if (lock >= 0)
            return lock;
        if (failure->code != TV_ERROR_CONFLICT) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return -1;
        }
        g_autofd int other = tv_socket_connect(state, NULL, NULL);
        if (other >= 0) {
            tv_set_error(error, TV_ERROR_CONFLICT,
                         "a daemon already runs in %s; `toolvm stop` ends it", state);
            return -1;
        }
    }
}

/* These are a help to people, so a full disk does not stop the daemon that could free it. */
static void leave_traces(const char *state, TvDaemonMode mode)
{
    g_autofree char *pid_path = g_build_filename(state, PID_FILE, NULL);
    g_autofd int pid_file = tv_file_open(pid_path, O_WRONLY | O_CREAT | O_TRUNC, NULL);
    dprintf(pid_file, "%d\n", getpid());
    if (mode == TV_DAEMON_FOREGROUND)
        return;

    g_autofree char *path = g_build_filename(state, "daemon.log", NULL);
    g_autofree char *old_path = g_strconcat(path, ".old", NULL);
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > LOG_BYTES_MAX)
        rename(path, old_path);
    g_autofd int log = tv_file_open(path, O_WRONLY | O_CREAT | O_APPEND, NULL);
    dup2(log >= 0 ? log : STDOUT_FILENO, STDERR_FILENO);
}

static bool has_work(TvConnections *connections, int64_t *worked_at)
{
    if (tv_sandboxes_running(gate->sandboxes) > 0 || tv_ports_open() || tv_gate_remembers(gate) ||
        tv_servers_busy(gate->servers))
        *worked_at = tv_clock_ms();
    return tv_clock_ms() - *worked_at <= idle_exit_ms ||
           !tv_connections_wind_down_if_idle(connections, idle_exit_ms);
}

static void take_client(int listener, TvConnections *connections)
{
    const int socket = tv_socket_accept(listener);
    if (socket >= 0)
        tv_connections_add(connections, socket);
    else
        g_usleep(RETRY_US);
}

static void serve(const char *state, TvDaemonMode mode, int listener, TvConnections *connections,
                  TvSite *site)
{
    const ino_t identity = tv_socket_identity(state);
    int64_t worked_at = tv_clock_ms();
    for (;;) {
        struct pollfd fds[] = {{listener, POLLIN}, {stop_bell, POLLIN}};
        const int ready = poll(fds, G_N_ELEMENTS(fds), ROUND_MS);
        if (site)
            tv_site_reload(site);
        tv_forward_sweep(LINK_IDLE_MS);
        /* With its folder deleted, no one could reach it, and another would take its place. */
        if (ready == 0 && tv_socket_identity(state) != identity)
            return;
        if (fds[1].revents ||
            (ready == 0 && mode == TV_DAEMON_ON_DEMAND && !has_work(connections, &worked_at)))
            break;
        if (fds[0].revents)
            take_client(listener, connections);
    }
    tv_moves_refuse();
    /* Local commands go on meanwhile, so that a held call can still be answered. */
    while (site && !tv_site_drain(site))
        if (poll(&(struct pollfd){listener, POLLIN}, 1, DRAIN_ROUND_MS) > 0)
            take_client(listener, connections);
    tv_socket_remove(state);
    tv_draft_discard(g_build_filename(state, PID_FILE, NULL));
}

static bool listen_and_serve(const char *state, TvDaemonMode mode, const TvSiteFlags *flags,
                             GError **error)
{
    g_autofd int listener = tv_socket_listen(state, error);
    if (listener < 0)
        return false;
    g_autofree char *cache = tv_place_cache();
    g_autofree char *config_path = tv_place_config();
    g_autoptr(json_t) environment = tv_network_environment();
    const TvCall remote = {
        .by = {.environment = environment, state, cache, config_path, .cancel_fd = -1},
        .submit = submit_remote};
    TvSite *site = flags ? tv_site_open(flags, gate, configs, &remote, error) : NULL;
    if (flags && !site) {
        tv_socket_remove(state);
        return false;
    }
    gate->site_port = site ? tv_site_port(site) : 0;
    leave_traces(state, mode);
    g_autofree char *subject = g_strdup_printf("uid:%u", geteuid());
    TvConnections *connections =
        tv_connections_new(&(TvCall){.by = {TV_TENANT_LOCAL, subject, .state = state},
                                     .stop_daemon = stop_and_wait,
                                     .submit = submit,
                                     .is_local = true});
    serve(state, mode, listener, connections, site);

    tv_connections_wind_down(connections);
    tv_close(&listener);
    announce_end(close_down(site, &remote.by));
    tv_connections_free(connections);
    json_decref(ending.losses);
    tv_ports_close();
    return true;
}

/* A config that is broken is for each call to report. */
static bool join_cluster(const char *config_path, const char *state, bool serves, GError **error)
{
    g_autoptr(TvConfig) config = tv_live_config(configs, config_path, NULL, serves ? error : NULL);
    if (!config)
        return !serves;
    if (config->cluster.folder)
        tv_answerers_open(configs, config_path);
    return tv_cluster_join(&config->cluster, state, serves, error);
}

bool tv_daemon_run(const char *state, TvDaemonMode mode, const TvSiteFlags *site, GError **error)
{
    prepare_process(site);
    g_autoptr(GError) failure = NULL;
    g_autofd int lock = claim_folder(state, &failure) ? take_lock(state, &failure) : -1;
    if (lock < 0) {
        if (mode == TV_DAEMON_ON_DEMAND && failure->code == TV_ERROR_CONFLICT)
            return true;
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    tv_cgroup_adopt(NULL);
    configs = tv_live_configs_new();
    g_autofree char *config_path = tv_place_config();
    gate = join_cluster(config_path, state, site, error) ? tv_gate_open(state, error) : NULL;
    if (gate)
        tv_egress_open(gate->sandboxes, submit);
    const bool served =
        gate && tv_moves_open(gate, state, error) && listen_and_serve(state, mode, site, error);
    g_clear_pointer(&gate, tv_gate_close);
    tv_forward_sweep(0);
    tv_cluster_leave();
    tv_live_configs_free(configs);
    return served;
}
