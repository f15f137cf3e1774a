/* Leads from host loopback to a guest's port. */
#include "gate/ops/ops.h"

const TvOperation tv_port_operations[] = {{0}};

void tv_ports_close(void)
{
}
