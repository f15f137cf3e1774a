/* Imports, builds, lists and removes images. */
#include "gate/ops/ops.h"

const TvOperation tv_image_operations[] = {{0}};
