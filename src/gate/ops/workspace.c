/* Shows and brings back what changed in a workspace. */
#include "gate/ops/ops.h"

const TvOperation tv_workspace_operations[] = {{0}};
