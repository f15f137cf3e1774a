/* Reads a Dockerfile into instructions. It may come from anyone's repository. */
#pragma once

#include "base/units.h"

#define TV_DOCKERFILE_BYTES_MAX (256 * TV_KIB)
#define TV_DOCKERFILE_INSTRUCTIONS_MAX 1000

typedef enum {
    TV_INSTRUCTION_FROM,
    TV_INSTRUCTION_RUN,
    TV_INSTRUCTION_COPY,
    TV_INSTRUCTION_ENV,
    TV_INSTRUCTION_WORKDIR,
    TV_INSTRUCTION_USER,
} TvInstructionKind;

typedef struct {
    TvInstructionKind kind;
    unsigned line;
    char *text;            /* all of it, as one line */
    const char *arguments; /* in `text` */
} TvInstruction;

typedef struct {
    char *base;
    char escape;
    GPtrArray *instructions; /* of TvInstruction, those after FROM */
} TvDockerfile;

/* The error names the instructions that toolvm does not carry out, each with its line. */
TvDockerfile *tv_dockerfile_parse(const char *text, size_t size, GError **error);

void tv_dockerfile_free(TvDockerfile *dockerfile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TvDockerfile, tv_dockerfile_free)
