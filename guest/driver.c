/* The languages: how each one's interpreter is started, given code and interrupted. */
#include "guest/driver.h"

#include "guest/user.h"
#include "src/base/embed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "/run/toolvm"

/* Nobody reads between two calls, so what is printed then waits in the pipes. */
#define PIPE_SIZE (1024 * 1024)

TV_EMBED(python_driver, "guest/drivers/python.py");
TV_EMBED(javascript_driver, "guest/drivers/javascript.cjs");
TV_EMBED(shell_driver, "guest/drivers/shell.sh");

typedef struct {
    const char *name;
    const char *program, *option;
    const char *script_path, *script;
    const char *run_order, *stop_order;
} Language;

static const Language LANGUAGES[TV_LANGUAGE_COUNT] = {
    [TV_LANGUAGE_PYTHON] = {"python", "python3", "--", FOLDER "/python.py", python_driver, "run",
                            "stop"},
    /* Stopping a loop in a callback upsets books that Node would otherwise check. */
    [TV_LANGUAGE_JAVASCRIPT] = {"javascript", "node", "--no-force-async-hooks-checks",
                                FOLDER "/javascript.cjs", javascript_driver, "run", "stop"},
    /* An interrupt may make a shell drop the line that it had read ahead. */
    [TV_LANGUAGE_SHELL] = {"shell", "sh", "--", FOLDER "/shell.sh", shell_driver,
                           "toolvm_run\ntoolvm_reply", "toolvm_reply"},
};

bool tv_language_of(TvJob *job, TvLanguage *language)
{
    for (*language = 0; *language < TV_LANGUAGE_COUNT; ++*language)
        if (tv_message_says(job->request, "language", LANGUAGES[*language].name))
            return true;
    return tv_fault(&job->fault, 0, "this sandbox is too old for that language; make a new one");
}

static int create_for(const TvUser *user, const char *path)
{
    mkdir(FOLDER, 0755);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0400);
    if (fd >= 0 && fchown(fd, user->uid, user->gid) < 0)
        tv_fd_clear(&fd);
    return fd;
}

static bool launch(TvJob *job, const TvUser *user, TvDriver *driver)
{
    const Language *language = &LANGUAGES[driver->language];
    char code_path[64];
    snprintf(code_path, sizeof code_path, FOLDER "/%s.code", language->name);
    TV_AUTO_FD script = create_for(user, language->script_path);
    int pair[2];
    if (script < 0 || !tv_fd_write(script, language->script, strlen(language->script)) ||
        (driver->code = create_for(user, code_path)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return tv_fault(&job->fault, errno, "cannot prepare the interpreter in " FOLDER);
    driver->link = pair[0];
    TV_AUTO_FD far_end = pair[1];
    fcntl(driver->link, F_SETFL, O_NONBLOCK);

    const char *const argv[] = {language->program, language->option, language->script_path,
                                code_path, NULL};
    return tv_child_start(job, &(TvChildOptions){.argv = argv, .link = &far_end}, &driver->child);
}

bool tv_driver_start(TvJob *job, TvLanguage language, TvDriver *driver)
{
    *driver = (TvDriver){.language = language, .link = -1, .code = -1};
    TvUser user;
    if (!tv_user_of(job, &user) || !launch(job, &user, driver)) {
        tv_fd_clear(&driver->link);
        tv_fd_clear(&driver->code);
        return false;
    }
    tv_child_end_input(&driver->child);
    fcntl(driver->child.ends[STDOUT_FILENO], F_SETPIPE_SZ, PIPE_SIZE);
    fcntl(driver->child.ends[STDERR_FILENO], F_SETPIPE_SZ, PIPE_SIZE);
    return true;
}

/* A driver that is past hearing has exited, or is about to be killed; either shows elsewhere. */
static void give_order(const TvDriver *driver, const char *order)
{
    char line[64];
    snprintf(line, sizeof line, "%s %u\n", order, driver->runs);
    tv_fd_write(driver->link, line, strlen(line));
}

bool tv_driver_run(TvDriver *driver, const char *code)
{
    const ssize_t size = (ssize_t)strlen(code);
    errno = ENOSPC; /* for a short write */
    if (pwrite(driver->code, code, (size_t)size, 0) != size || ftruncate(driver->code, size) < 0)
        return false;
    driver->runs++;
    give_order(driver, LANGUAGES[driver->language].run_order);
    return true;
}

void tv_driver_interrupt(const TvDriver *driver)
{
    kill(-driver->child.pid, SIGINT);
    give_order(driver, LANGUAGES[driver->language].stop_order);
}

void tv_driver_abandon(TvDriver *driver)
{
    tv_fd_clear(&driver->link);
    tv_fd_clear(&driver->code);
    tv_child_abandon(&driver->child);
}
