/* Makes the guest's programs trust the sandbox's certificate authority. */
#pragma once

#include "wire/fault.h"

#define TV_TRUST_VARIABLES_MAX 16

/* `certificate` is PEM. Adding the same one again does nothing. */
bool tv_trust_add(const char *certificate, TvFault *fault);

/* Takes it out of the guest's files, before those become an image. */
void tv_trust_remove(void);

/* NAME=VALUE for programs that have a list of authorities of their own. Ends with NULL, and is
 * empty until there is a certificate. */
const char *const *tv_trust_variables(void);
