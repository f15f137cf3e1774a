/* An instance's starts, crashes and rests. */
#include "servers/instance/internal.h"

#include <fcntl.h>
#include <inttypes.h>

/* A second crash in a row costs the first of these, and each further one twice the last. */
#define BACK_OFF_MS 1000
#define BACK_OFF_MS_MAX 60000
#define STEADY_AFTER_MS 60000

#define FOLLOW_PATIENCE_MS 5000

static void set_conduit(TvInstance *instance, TvConduit *conduit)
{
    instance->conduit = conduit;
    instance->compared = -1;
    TV_LOCKED(&instance->all->lock);
    instance->dialogue = conduit ? tv_conduit_dialogue(conduit) : NULL;
    if (conduit && instance->all->closing)
        tv_dialogue_end(instance->dialogue, TV_ERROR_CONFLICT, TV_INSTANCES_STOPPING);
}

static void set_up(TvInstance *instance, bool is_up)
{
    TV_LOCKED(&instance->all->lock);
    instance->is_up = is_up;
    instance->used_at = tv_clock_ms();
}

static void end_conduit(TvInstance *instance, void (*end)(TvConduit *conduit))
{
    TvConduit *conduit = instance->conduit;
    set_conduit(instance, NULL);
    if (conduit)
        end(conduit);
}

/* What a process has written cannot be told once it is gone. */
static void kill_process(TvInstance *instance)
{
    if (instance->conduit)
        instance->written_bytes = -1;
    end_conduit(instance, tv_conduit_kill);
    instance->keeps_process = false;
}

void tv_instance_discard(TvInstance *instance)
{
    end_conduit(instance, tv_conduit_leave);
    if (instance->sandbox)
        tv_sandbox_destroy(instance->sandbox);
    g_clear_pointer(&instance->sandbox, tv_sandbox_unref);
    g_clear_pointer(&instance->profile, tv_profile_free);
    set_up(instance, false);
}

static void count_crash(TvInstance *instance, const char *sentence)
{
    const int64_t now = tv_clock_ms();
    if (instance->conduit && now - instance->started_at >= STEADY_AFTER_MS)
        instance->crashes = 0;
    const int earlier = instance->crashes++;
    instance->retry_at =
        earlier ? now + MIN((int64_t)BACK_OFF_MS << MIN(earlier - 1, 16), BACK_OFF_MS_MAX) : 0;
    tv_audience_note(instance->audience, "%s", sentence);
}

void tv_instance_reap(TvInstance *instance)
{
    g_autoptr(GError) end = NULL;
    if (instance->conduit &&
        !tv_dialogue_check_open(tv_conduit_dialogue(instance->conduit), &end)) {
        if (end->code == TV_ERROR_ENDED)
            count_crash(instance, end->message);
        kill_process(instance);
    }
    if (instance->sandbox && !tv_sandbox_check_alive(instance->sandbox, NULL))
        tv_instance_discard(instance);
}

void tv_instance_pause(TvInstance *instance)
{
    /* An open file of a mount would be dead on waking. */
    if (instance->conduit && tv_hosted_holds_mounts(instance->sandbox))
        kill_process(instance);
    if (instance->conduit && tv_hosted_written_bytes(instance->sandbox) != instance->written_bytes)
        instance->written_bytes = -1;
    end_conduit(instance, tv_conduit_leave);
    g_autoptr(GError) error = NULL;
    const bool is_paused =
        !instance->sandbox || tv_hosted_pause(instance->sandbox, &instance->users, &error);
    if (!is_paused)
        tv_audience_note(instance->audience, "cannot pause: %s", error->message);
    else if (instance->is_up)
        tv_audience_note(instance->audience, "paused");
    set_up(instance, !is_paused);
}

void tv_instance_put_away(TvInstance *instance)
{
    if (!instance->sandbox)
        return;
    if (instance->spec->reset == TV_RESET_CALL ||
        (instance->written_bytes >= 0 &&
         (!instance->is_up ||
          tv_hosted_written_bytes(instance->sandbox) == instance->written_bytes))) {
        tv_instance_discard(instance);
        return;
    }
    instance->written_bytes = -1;
    if (!instance->profile->is_warm)
        kill_process(instance);
    tv_instance_pause(instance);
}

static bool find_sandbox(TvInstance *instance, const TvRequester *by, GError **error)
{
    TvInstances *all = instance->all;
    const TvServerSpec *spec = instance->spec;
    g_clear_pointer(&instance->profile, tv_profile_free);
    const TvProfile *profile = instance->profile =
        tv_vet_profile(all, by, &(TvHosted){spec, instance->key}, error);
    if (!profile)
        return false;
    g_free(instance->introduction);
    instance->introduction = g_strdup(profile->introduction);
    instance->keeps_process = profile->is_warm;
    instance->written_bytes = -1;
    if ((instance->sandbox = tv_hosted_find(all->sandboxes, by, instance->mark)))
        return true;

    const TvHostedPlan plan = {spec->name, profile->is_warm ? instance->mark : instance->key.hex,
                               spec->reset == TV_RESET_CALL ? NULL : instance->mark,
                               .is_unfurnished = !profile->is_warm};
    instance->written_bytes = profile->written_bytes;
    if ((instance->sandbox = tv_hosted_restore(all->sandboxes, by, &plan, error)))
        set_up(instance, true);
    return instance->sandbox != NULL;
}

static TvSurvey survey_of(const TvInstance *instance, const TvRequester *by, int64_t patience_ms)
{
    return (TvSurvey){tv_conduit_dialogue(instance->conduit), instance->spec->name,
                      instance->audience,
                      .wait = {tv_clock_ms() + patience_ms, .cancel_fd = by->cancel_fd}};
}

static bool open_conduit(TvInstance *instance, const TvRequester *by, const TvCommand *command,
                         GError **error)
{
    set_conduit(instance, tv_conduit_open(instance->sandbox, by, instance->spec, instance->audience,
                                          command, error));
    instance->started_at = tv_clock_ms();
    return instance->conduit != NULL;
}

static bool start_process(TvInstance *instance, const TvRequester *by, GError **error)
{
    g_auto(TvShelvedCommand) start = {0};
    if (!tv_shelf_command(instance->all, &instance->key, &start, error) ||
        !open_conduit(instance, by, &start.command, error))
        return false;
    TvEra era = tv_survey_era(instance->profile->introduction);
    const TvSurvey survey = survey_of(instance, by, tv_survey_patience_ms(instance->spec));
    char *introduction = tv_survey_greet(&survey, &era, error);
    if (!introduction)
        return false;
    g_free(instance->introduction);
    instance->introduction = introduction;
    instance->keeps_process = true;
    tv_audience_note(instance->audience, "started");
    return true;
}

/* Leaves it with no conduit unless a process is there that may go on. */
static void join_process(TvInstance *instance, const TvRequester *by)
{
    if (!open_conduit(instance, by, NULL, NULL))
        return;
    if (instance->keeps_process)
        tv_dialogue_introduce(tv_conduit_dialogue(instance->conduit), instance->introduction);
    else
        kill_process(instance);
}

/* Subscribes first, so that no change falls between the list and the subscription. */
static char *list(TvInstance *instance, const TvRequester *by, int64_t patience_ms,
                  int64_t *changes, GError **error)
{
    const TvSurvey survey = survey_of(instance, by, patience_ms);
    tv_dialogue_subscribe(survey.dialogue);
    *changes = tv_dialogue_changes(survey.dialogue);
    return tv_survey_offer(&survey, instance->introduction, error);
}

static char *start_and_list(TvInstance *instance, const TvRequester *by, int64_t *changes,
                            GError **error)
{
    g_autoptr(GError) failure = NULL;
    char *offer = start_process(instance, by, &failure)
                      ? list(instance, by, tv_survey_patience_ms(instance->spec), changes, &failure)
                      : NULL;
    if (offer)
        return offer;
    kill_process(instance);
    if (failure->code != TV_ERROR_CANCELLED && failure->code != TV_ERROR_CONFLICT) {
        count_crash(instance, failure->message);
        failure->code = TV_ERROR_ENDED;
    }
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

/* A process that is there but does not answer is replaced. */
static char *live_offer(TvInstance *instance, const TvRequester *by, int64_t *changes,
                        GError **error)
{
    if (instance->conduit) {
        const int64_t timeout_ms = instance->spec->grant->limits.timeout_ms;
        g_autoptr(GError) failure = NULL;
        char *offer =
            list(instance, by, timeout_ms ? timeout_ms : TV_SURVEY_PATIENCE_MS, changes, &failure);
        if (offer)
            return offer;
        if (failure->code == TV_ERROR_CANCELLED || failure->code == TV_ERROR_CONFLICT) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        count_crash(instance, failure->message);
        kill_process(instance);
    }
    return start_and_list(instance, by, changes, error);
}

static bool check_back_off(const TvInstance *instance, GError **error)
{
    const int64_t left_ms = instance->retry_at - tv_clock_ms();
    return left_ms <= 0 ||
           tv_fail(error, TV_ERROR_CONFLICT,
                   "server %s has failed %d times in a row, and may start again in %" PRId64
                   " s; `toolvm server logs %s` says why",
                   instance->spec->name, instance->crashes, (left_ms + 999) / 1000,
                   instance->spec->name);
}

static bool wake(TvInstance *instance, const TvRequester *by, GError **error)
{
    if (!check_back_off(instance, error) ||
        (!instance->sandbox && !find_sandbox(instance, by, error)) ||
        !tv_sandbox_resume(instance->sandbox, by, error))
        return false;
    set_up(instance, true);
    join_process(instance, by);
    return true;
}

static bool is_compared(const TvInstance *instance)
{
    return instance->conduit &&
           instance->compared == tv_dialogue_changes(tv_conduit_dialogue(instance->conduit));
}

static bool make_ready(TvInstance *instance, const TvRequester *by, const TvInstanceHooks *hooks,
                       GError **error)
{
    if (!instance->conduit && !wake(instance, by, error))
        return false;
    hooks->enter(instance->sandbox, hooks->data);
    if (is_compared(instance))
        return true;
    int64_t changes = 0;
    g_autofree char *offer = live_offer(instance, by, &changes, error);
    if (!offer || !hooks->compare(offer, hooks->data, error))
        return false;
    instance->compared = changes;
    return true;
}

static void set_start_fd(TvInstance *instance, int fd)
{
    TV_LOCKED(&instance->all->lock);
    tv_close(&instance->start_fd);
    instance->start_fd = fd;
    if (instance->all->closing)
        tv_close(&instance->start_fd);
}

/* Only the leaving of the last listener, or the daemon's stop, cuts it short. */
static bool make_ready_patiently(TvInstance *instance, const TvRequester *by,
                                 const TvInstanceHooks *hooks, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return tv_fail_errno(error, "cannot start a server");
    TvRequester patient = *by;
    patient.cancel_fd = ends[0];
    set_start_fd(instance, ends[1]);
    const bool is_ready = make_ready(instance, &patient, hooks, error);
    set_start_fd(instance, -1);
    close(ends[0]);
    return is_ready && (tv_wait_check(&(TvWait){.cancel_fd = by->cancel_fd}) == TV_FLOW_OK ||
                        tv_fail_cancelled(error));
}

TvDialogue *tv_instance_ready(TvInstance *instance, const TvRequester *by,
                              const TvInstanceHooks *hooks, TvSandbox **sandbox, GError **error)
{
    g_autoptr(TvInstanceClaim) claim =
        tv_instance_claim(instance, &(TvWait){.cancel_fd = by->cancel_fd});
    if (!claim) {
        tv_set_cancelled(error);
        return NULL;
    }
    TvRequester own = *by;
    own.flags = instance->spec->grant;
    tv_instance_reap(instance);
    const bool outlasts_call = !instance->conduit && instance->spec->reset != TV_RESET_CALL;
    if (!(outlasts_call ? make_ready_patiently : make_ready)(instance, &own, hooks, error))
        return NULL;
    *sandbox = tv_sandbox_ref(instance->sandbox);
    return tv_dialogue_ref(tv_conduit_dialogue(instance->conduit));
}

void tv_instance_follow_changes(TvInstance *instance, const TvRequester *by,
                                const TvInstanceHooks *hooks)
{
    const TvWait wait = {tv_clock_ms() + FOLLOW_PATIENCE_MS, .cancel_fd = by->cancel_fd};
    g_autoptr(TvInstanceClaim) claim = tv_instance_claim(instance, &wait);
    if (!claim || !instance->conduit || is_compared(instance))
        return;
    int64_t changes = 0;
    g_autofree char *offer = list(instance, by, FOLLOW_PATIENCE_MS, &changes, NULL);
    if (offer && hooks->compare(offer, hooks->data, NULL))
        instance->compared = changes;
}
