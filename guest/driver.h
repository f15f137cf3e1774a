/* A running interpreter, and the script in it that takes the agent's orders. */
#pragma once

#include "guest/child.h"

typedef enum {
    TV_LANGUAGE_PYTHON,
    TV_LANGUAGE_JAVASCRIPT,
    TV_LANGUAGE_SHELL,
    TV_LANGUAGE_COUNT
} TvLanguage;

typedef struct {
    TvLanguage language;
    TvChild child;
    int link; /* takes orders, and gives replies; does not block */
    int code; /* the file from which it reads the code */
    unsigned runs;
} TvDriver;

/* Reads the request's `language`. */
bool tv_language_of(TvJob *job, TvLanguage *language);

/* Starts it for the request's user, folder and environment. It replies once when it is ready. */
bool tv_driver_start(TvJob *job, TvLanguage language, TvDriver *driver);

/* Hands over the code. The driver replies once when that has ended. False with errno set. */
bool tv_driver_run(TvDriver *driver, const char *code);

/* Asks for running code to end early. Harmless when none runs. */
void tv_driver_interrupt(const TvDriver *driver);

/* Frees one that has exited, as tv_child_abandon does. */
void tv_driver_abandon(TvDriver *driver);
