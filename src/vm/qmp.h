/* QEMU's monitor. An escaped QEMU may be on the other end, so each reply is bounded and timed. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Reads the greeting, and returns QEMU's process number as this process sees it, or -1. The socket
 * must have had SO_PASSCRED from the start. */
pid_t tv_qmp_open(int socket, GError **error);

/* `arguments` is a JSON object's text. */
bool tv_qmp_run(int socket, const char *command, const char *arguments, GError **error);

bool tv_qmp_await_event(int socket, const char *name, GError **error);
