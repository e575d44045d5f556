/*
 * Turns the body of an upload into files: one for a plain body, and one for each part of a form.
 *
 * A file takes its name when the next part begins, and the last one when the body has ended in good order. So after a
 * failure, the earlier files of a form are whole and the others are untouched. The caller has entered the user.
 */
#pragma once

#include "agent/files/context.h"
#include "agent/files/failure.h"
#include "agent/system/user.h"

struct intake;

/* `path` is the client's text, or NULL if a form's parts name the files. The user is borrowed. */
struct intake *intake_new(struct files_context *context, const struct user *user, struct slice content_type,
                          const char *path, struct failure *failure);
/* Takes NULL. */
void intake_free(struct intake *intake);
/* Takes some of `*input`, and touches one file at most. */
bool intake_step(struct intake *intake, struct slice *input, struct failure *failure);
/* `*answer` is the JSON that lists the files, and is valid until the intake is freed. */
bool intake_finish(struct intake *intake, struct slice *answer, struct failure *failure);
