/* jose, loaded at its first use. */
#pragma once

#include "base/late.h"

#include <jose/jose.h>

#define jose_b64_dec_buf TV_LATE(TV_LIBJOSE, jose_b64_dec_buf)
#define jose_b64_enc TV_LATE(TV_LIBJOSE, jose_b64_enc)
#define jose_cfg TV_LATE(TV_LIBJOSE, jose_cfg)
#define jose_cfg_decref TV_LATE(TV_LIBJOSE, jose_cfg_decref)
#define jose_cfg_set_err_func TV_LATE(TV_LIBJOSE, jose_cfg_set_err_func)
#define jose_jws_ver TV_LATE(TV_LIBJOSE, jose_jws_ver)
