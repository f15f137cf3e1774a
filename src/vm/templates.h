/* The templates in a cache that several daemons may share, and those of them that are open. */
#pragma once

#include "base/progress.h"
#include "vm/base.h"

typedef struct TvTemplates TvTemplates;

TvTemplates *tv_templates_new(void);
void tv_templates_free(TvTemplates *templates);

/* Builds it if the cache has none that is whole. Thread-safe. */
TvTemplate *tv_templates_get(TvTemplates *templates, const char *cache,
                             const TvBlueprint *blueprint, const TvProgress *progress,
                             GError **error);

/* The template of a base in the state, or an equal one that is open already. */
TvTemplate *tv_templates_get_kept(TvTemplates *templates, const char *state, const TvBase *base,
                                  GError **error);
