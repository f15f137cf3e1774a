/* Runs code in an interpreter that lasts. */
#include "gate/ops/ops.h"

const TvOperation tv_run_code_operations[] = {{0}};
