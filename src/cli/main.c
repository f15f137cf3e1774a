/* Picks the verb. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/study.h"
#include "gate/operation.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>

static TvVerb complete;
static TvVerb manual;

static const TvAction VERBS[] = {
    {"run", tv_cli_run, "run one command in a new sandbox"},
    {"mcp", tv_cli_mcp, "serve the sandbox tools to an MCP client"},
    {"create", tv_cli_create, "start a sandbox that lasts"},
    {"exec", tv_cli_exec, "run a command in a sandbox"},
    {"cp", tv_cli_cp, "copy files into or out of a sandbox"},
    {"ls", tv_cli_ls, "list sandboxes"},
    {"rm", tv_cli_rm, "destroy sandboxes"},
    {"process", tv_cli_process, "work with background processes"},
    {"port", tv_cli_port, "lead from this host to a sandbox's port"},
    {"narrow", tv_cli_narrow, "take rules away from a sandbox"},
    {"diff", tv_cli_diff, "show what changed in a --workspace"},
    {"apply", tv_cli_apply, "bring a workspace's changes back"},
    {"pause", tv_cli_pause, "save a sandbox, and end its VM"},
    {"resume", tv_cli_resume, "wake a paused sandbox"},
    {"snapshot", tv_cli_snapshot, "store a sandbox as it is now"},
    {"fork", tv_cli_fork, "start copies of a sandbox"},
    {"snapshots", tv_cli_snapshots, "list and remove snapshots"},
    {"image", tv_cli_image, "import, build, list and remove images"},
    {"bundle", tv_cli_bundle, "carry images and servers to a host with no network"},
    {"volume", tv_cli_volume, "list and remove named volumes"},
    {"secret", tv_cli_secret, "set, list and remove secrets"},
    {"wrap", tv_cli_wrap, "run an MCP server in a microVM"},
    {"adopt", tv_cli_adopt, "move a client's MCP servers under toolvm"},
    {"server", tv_cli_server, "vet, approve and sign hosted servers"},
    {"scan", tv_cli_scan, "report what a repository's configs would run"},
    {"trust", tv_cli_trust, "let a project's toolvm.yaml apply"},
    {"untrust", tv_cli_untrust, "stop trusting a project"},
    {"policy", tv_cli_policy, "explain and test the policy"},
    {"approvals", tv_cli_approvals, "answer calls that are held"},
    {"taint", tv_cli_taint, "show and clear labels"},
    {"audit", tv_cli_audit, "read and verify the audit log"},
    {"console", tv_cli_console, "watch and approve in a browser"},
    {"serve", tv_cli_serve, "serve a team over HTTP"},
    {"token", tv_cli_token, "make, list and revoke tokens"},
    {"subject", tv_cli_subject, "cut someone off, or let them back"},
    {"login", tv_cli_login, "sign in to a server"},
    {"logout", tv_cli_logout, "revoke a sign-in"},
    {"tenants", tv_cli_tenants, "list tenants, and how near their quotas they are"},
    {"usage", tv_cli_usage, "report what each tenant has used"},
    {"worker", tv_cli_worker, "run the tools of Claude Managed Agents"},
    {"setup", tv_cli_setup, "make the default image"},
    {"doctor", tv_cli_doctor, "check this host"},
    {"stop", tv_cli_stop, "pause all sandboxes, and end the daemon"},
    {"drain", tv_cli_drain, "move a node's sandboxes to the rest of its cluster"},
    {"daemon", tv_cli_daemon, "run the daemon in the foreground"},
    {"egress-proxy", tv_cli_egress_proxy, NULL},
    {"file-server", tv_cli_file_server, NULL},
    {"flatten", tv_cli_flatten, NULL},
    {"complete", complete, NULL},
    {"manual", manual, NULL},
    {0},
};

static int complete(G_GNUC_UNUSED int argc, char **argv)
{
    return tv_cli_complete(VERBS, argv + 1);
}

static int manual(int argc, char **argv)
{
    return tv_cli_manual(VERBS, argc, argv);
}

static void print_help(FILE *out)
{
    fputs("Usage: toolvm COMMAND [FLAGS]\n\n"
          "Runs an agent's code in microVMs.\n\nCommands:\n",
          out);
    for (const TvAction *verb = VERBS; verb->name; verb++)
        if (verb->summary)
            fprintf(out, "  %-10s %s\n", verb->name, verb->summary);
    fputs("\n`toolvm COMMAND --help` describes a command, and `toolvm --version` this copy.\n",
          out);
}

/* Some verbs are about this host wherever commands go. */
static int run_in_place(const TvAction *verb, int argc, char **argv)
{
    static const char *const OWN[] = {"daemon", "doctor", "drain", "serve", "setup", "stop", NULL};
    if (g_strv_contains(OWN, verb->name))
        g_unsetenv("TOOLVM_URL");
    return verb->run(argc, argv);
}

static int run_verb(int argc, char **argv)
{
    const char *names[G_N_ELEMENTS(VERBS)] = {0};
    size_t listed = 0;
    for (const TvAction *verb = VERBS; verb->name; verb++) {
        if (g_str_equal(verb->name, argv[0]))
            return run_in_place(verb, argc, argv);
        if (verb->summary)
            names[listed++] = verb->name;
    }
    tv_cli_say("unknown command %s; the nearest is %s, and `toolvm --help` lists them all", argv[0],
               tv_text_nearest(argv[0], names));
    return TV_EXIT_FAILED;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return TV_EXIT_FAILED;
    }
    if (g_strv_contains((const char *[]){"--version", "version", NULL}, argv[1])) {
        puts("toolvm " TV_VERSION);
        return 0;
    }
    if (!g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]))
        return run_verb(argc - 1, argv + 1);
    if (argc > 2)
        return run_verb(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    print_help(stdout);
    return 0;
}

int main(int argc, char **argv)
{
    /* With a standard descriptor closed, a socket would take its number and receive our output. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return TV_EXIT_FAILED;
    signal(SIGPIPE, SIG_IGN);
    /* The thread that carries a remote call may still be closing its TLS as we exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    tv_operations_declare();

    const int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (errno == EPIPE)
        return TV_EXIT_SIGNAL + SIGPIPE;
    tv_cli_say("cannot write the output: %s", g_strerror(errno));
    return TV_EXIT_FAILED;
}
