#include "agent/files/intake.h"

#include "agent/files/multipart.h"
#include "agent/files/name.h"
#include "agent/files/protocol.h"
#include "agent/files/staged_file.h"
#include "base/random.h"
#include "base/text.h"

/* The answer is copied once more if the client is slow to take it. */
#define MAX_ANSWER_SIZE ((size_t)2 * 1024 * 1024)
/* An answer up to this size is never refused for what other calls hold. */
#define SMALL_ANSWER_SIZE ((size_t)8 * 1024)

struct intake {
    struct files_context *context;
    const struct user *user;
    char *path;
    struct multipart *form; /* or NULL */
    struct staged_file *file;
    struct buffer answer;
    size_t charged;
};

static bool note_file(struct intake *intake, const char *path, struct failure *failure)
{
    struct buffer *answer = &intake->answer;
    buffer_append_text(answer, answer->length ? ",{\"name\":" : "[{\"name\":");
    name_to_json(answer, slice_of(name_of_path(path)));
    buffer_append_text(answer, ",\"type\":\"file\",\"path\":");
    name_to_json(answer, slice_of(path));
    buffer_append_text(answer, "}");
    budget_charge(&intake->context->names, &intake->charged, answer->length);
    if (answer->length > MAX_ANSWER_SIZE ||
        (answer->length > SMALL_ANSWER_SIZE && budget_spent(&intake->context->names)))
        return failure_set(failure, FAILURE_LIMIT,
                           "the upload has too many files; all were written up to, not with, %s", path);
    return true;
}

static bool begin_file(struct intake *intake, struct slice text, struct failure *failure)
{
    if (!text.length)
        return failure_set(failure, EINVAL,
                           "an upload needs a path in its query, or a filename in each part of a form");
    AUTO_FREE char *given = text_from_slice(text);
    const char *name = name_of_path(given);
    if (!*name || text_equal(name, ".") || text_equal(name, ".."))
        return failure_not_regular(failure, "write", given, S_IFDIR);
    AUTO_FREE char *path = protocol_path(intake->user, text, failure);
    return path && note_file(intake, path, failure) &&
           (intake->file = staged_file_open(path, random_number(intake->context->process), failure));
}

static bool end_file(struct intake *intake, struct failure *failure)
{
    bool committed = staged_file_commit(intake->file, failure);
    staged_file_close(intake->file);
    intake->file = NULL;
    return committed;
}

static bool begin_part(struct intake *intake, const struct multipart_item *part, struct failure *failure)
{
    if (!slice_equal(part->field, SLICE("file")))
        return failure_set(failure, EINVAL, "each part of the form must be named \"file\"");
    if (intake->file && intake->path)
        return failure_set(failure, EINVAL, "a form may have only one file if the query has a path");
    return (!intake->file || end_file(intake, failure)) &&
           begin_file(intake, intake->path ? slice_of(intake->path) : part->filename, failure);
}

static bool begin(struct intake *intake, struct slice content_type, struct failure *failure)
{
    struct slice parameters = content_type;
    struct slice type = slice_trim(slice_take(&parameters, ';'));
    if (slice_equal_nocase(type, SLICE("application/octet-stream")))
        return begin_file(intake, slice_of(intake->path), failure);
    if (!slice_equal_nocase(type, SLICE("multipart/form-data")))
        return failure_set(failure, EPROTONOSUPPORT,
                           "an upload's Content-Type must be multipart/form-data or application/octet-stream");
    return (intake->form = multipart_new(content_type)) ||
           failure_set(failure, EINVAL, "the form's Content-Type needs a boundary of 1 to 70 characters");
}

struct intake *intake_new(struct files_context *context, const struct user *user, struct slice content_type,
                          const char *path, struct failure *failure)
{
    struct intake *intake = memory_new(struct intake);
    *intake = (struct intake){context, user, text_copy(path)};
    if (begin(intake, content_type.data ? content_type : SLICE(""), failure))
        return intake;
    intake_free(intake);
    return NULL;
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    budget_charge(&intake->context->names, &intake->charged, 0);
    staged_file_close(intake->file);
    multipart_free(intake->form);
    buffer_free(&intake->answer);
    free(intake->path);
    free(intake);
}

bool intake_step(struct intake *intake, struct slice *input, struct failure *failure)
{
    struct multipart_item item = {MULTIPART_DATA, .data = *input};
    if (intake->form)
        item = multipart_next(intake->form, input);
    else
        *input = slice_after(*input, input->length);
    switch (item.event) {
    case MULTIPART_PART:
        return begin_part(intake, &item, failure);
    case MULTIPART_DATA:
        return staged_file_write(intake->file, item.data, failure);
    case MULTIPART_MALFORMED:
        return failure_set(failure, EINVAL, "the form is malformed: %s", item.flaw);
    default:
        return true;
    }
}

bool intake_finish(struct intake *intake, struct slice *answer, struct failure *failure)
{
    if (intake->form && !multipart_complete(intake->form))
        return failure_set(failure, EINVAL, "the form ended before its closing boundary");
    if (!intake->file)
        return failure_set(failure, EINVAL, "the form has no file");
    buffer_append_text(&intake->answer, "]");
    *answer = buffer_slice(&intake->answer);
    return end_file(intake, failure);
}
