/* What happens on either side of a saved state. */
#include "guest/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define SEED_DIGITS 64

/* Every copy wakes with the same random state, so the kernel must drop it at once. */
static bool reseed(const char *seed)
{
    struct {
        int bits, size;
        char bytes[SEED_DIGITS];
    } entropy = {4 * SEED_DIGITS, SEED_DIGITS};
    errno = EINVAL;
    if (strlen(seed) != SEED_DIGITS)
        return false;
    memcpy(entropy.bytes, seed, SEED_DIGITS);

    /* Opened once, at the first greeting, before a user could replace it. */
    static int device = -1;
    if (device < 0)
        device = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return ioctl(device, RNDADDENTROPY, &entropy) == 0 && ioctl(device, RNDRESEEDCRNG) == 0;
}

bool tv_serve_hello(TvJob *job)
{
    const char *seed = NULL;
    if (!tv_job_text(job, "seed", &seed))
        return false;
    const int64_t microseconds = tv_message_number(job->request, "time_us", 0);
    const struct timespec now = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return tv_fault(&job->fault, errno, "cannot set the clock");
    if (!reseed(seed))
        return tv_fault(&job->fault, errno, "cannot reseed the kernel");
    tv_message_add_number(&job->result, "version", TV_WIRE_VERSION);
    return true;
}

bool tv_serve_settle(__attribute__((unused)) TvJob *job)
{
    sync();
    return true;
}
