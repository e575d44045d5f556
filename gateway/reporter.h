/* Keeps this gateway's GatewayReport: at most four writes in any second, and only a heartbeat at rest. */
#pragma once

#include "gateway/router.h"

/* Routine writes leave one of the four free for something that cannot wait. */
enum report_urgency { REPORT_AT_ONCE, REPORT_SOON, REPORT_AT_LEISURE };

struct reporter *reporter_new(struct router *router);
void reporter_free(struct reporter *reporter);
/* Writes the first report. The caches must have synced. */
void reporter_start(struct reporter *reporter);
/* Whether the report exists, as far as is known. */
bool reporter_registered(const struct reporter *reporter);
void reporter_note(struct reporter *reporter, enum report_urgency urgency);
/* Stops writing and deletes the report. It is done when reporter_registered is false. */
void reporter_withdraw(struct reporter *reporter);
