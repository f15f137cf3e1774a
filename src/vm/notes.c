/* Notes between the host and a VM's agent, which belong to no request. */
#include "vm/internal.h"

bool tv_vm_hear(const TvMessage *note, void *data)
{
    TvVm *vm = data;
    TV_LOCKED(&vm->lock);
    if (vm->listener)
        return vm->listener(note, vm->listener_data);
    /* A restored guest's programs run, and knock, before it belongs to a sandbox. */
    g_queue_push_tail(&vm->unheard, tv_message_data(0, note->bytes, note->head.size));
    return vm->unheard.length <= TV_KNOCKS_MAX;
}

void tv_vm_listen(TvVm *vm, TvVmListener *listener, void *data)
{
    TV_LOCKED(&vm->lock);
    vm->listener = listener;
    vm->listener_data = data;
    while (listener && vm->unheard.length > 0) {
        TV_AUTO_MESSAGE note = g_queue_pop_head(&vm->unheard);
        if (!listener(note, data))
            tv_channel_end(vm->channel, TV_END_GARBAGE);
    }
}

void tv_vm_tell(TvVm *vm, TvMessage *note)
{
    tv_channel_tell(vm->channel, note);
}
