/* Messages in order, with their cost. */
#include "wire/internal.h"

#include <stdlib.h>

void tv_queue_push(TvQueue *queue, TvMessage *message)
{
    message->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = message;
    queue->last = message;
    queue->cost += tv_frame_cost(message);
}

TvMessage *tv_queue_pop(TvQueue *queue)
{
    TvMessage *message = queue->first;
    if (message) {
        queue->first = message->next;
        queue->cost -= tv_frame_cost(message);
    }
    return message;
}

void tv_queue_clear(TvQueue *queue)
{
    while (queue->first)
        free(tv_queue_pop(queue));
}
