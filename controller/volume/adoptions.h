/*
 * The volumes whose key labels may be about to change: a write of this leader is in flight or went unanswered, or an
 * earlier leader may have sent one. Each such write is conditional, so the doubt ends with the volume's next version.
 * While it lasts, no other volume is adopted for that key, or the key could end with two.
 */
#pragma once

#include "base/process.h"

struct adoptions;

struct adoptions *adoptions_new(struct process *process);
void adoptions_free(struct adoptions *adoptions);
/* `holder` is the key's id or, if the key is not known, its pool's `namespace/name`. It replaces an earlier one. */
void adoptions_add(struct adoptions *adoptions, const char *volume_key, const char *holder);
void adoptions_end(struct adoptions *adoptions, const char *volume_key);
bool adoptions_has(const struct adoptions *adoptions, const char *volume_key);
/* Whether there is one for this holder on another volume. */
bool adoptions_rival(const struct adoptions *adoptions, const char *volume_key, const char *holder);
