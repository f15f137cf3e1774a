/* Lists and removes named volumes. */
#include "gate/ops/ops.h"

const TvOperation tv_volume_operations[] = {{0}};
