/* Prints Status bodies. */
#include "test/sim/api/status.h"

#include "base/text.h"
#include "test/sim/api/draft.h"

/* A NULL value prints nothing. */
static void print_member(struct buffer *out, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(out, "%s\"%s\":", out->data[out->length - 1] == '{' ? "" : ",", name);
    draft_print_string(out, value);
}

/* Without a message it is a success. */
static void begin(struct buffer *out, const char *reason, const char *message, const char *token)
{
    buffer_append_text(out, "{\"kind\":\"Status\",\"apiVersion\":\"v1\",\"metadata\":{");
    print_member(out, "continue", token);
    buffer_append_text(out, "}");
    print_member(out, "status", message ? "Failure" : "Success");
    print_member(out, "message", message);
    print_member(out, "reason", reason);
}

static void begin_details(struct buffer *out, struct api_subject subject)
{
    buffer_append_text(out, ",\"details\":{");
    print_member(out, "name", subject.name);
    print_member(out, "group", *subject.group ? subject.group : NULL);
    print_member(out, "kind", subject.resource);
}

static int end(struct buffer *out, int code)
{
    buffer_printf(out, ",\"code\":%d}", code);
    return code;
}

/* The message names the subject between `before` and `after`. The details stay open. */
static void begin_about(struct buffer *out, const char *reason, const char *before, struct api_subject subject,
                        const char *after)
{
    AUTO_FREE char *message = text_format("%s%s%s%s \"%s\"%s", before, subject.resource, *subject.group ? "." : "",
                                          subject.group, subject.name, after);
    begin(out, reason, message, NULL);
    begin_details(out, subject);
}

static int end_about(struct buffer *out, int code)
{
    buffer_append_text(out, "}");
    return end(out, code);
}

int api_status_failure(struct buffer *out, int code, const char *reason, const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    begin(out, reason, message.data, NULL);
    return end(out, code);
}

int api_status_not_found(struct buffer *out, struct api_subject subject)
{
    begin_about(out, "NotFound", "", subject, " not found");
    return end_about(out, 404);
}

int api_status_already_exists(struct buffer *out, struct api_subject subject, bool deleting)
{
    begin_about(out, "AlreadyExists", deleting ? "object is being deleted: " : "", subject, " already exists");
    return end_about(out, 409);
}

int api_status_conflict(struct buffer *out, struct api_subject subject, const char *format, ...)
{
    AUTO_BUFFER struct buffer cause = {0};
    buffer_append_text(&cause, ": ");
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&cause, format, arguments);
    va_end(arguments);
    begin_about(out, "Conflict", "Operation cannot be fulfilled on ", subject, cause.data);
    return end_about(out, 409);
}

int api_status_invalid(struct buffer *out, struct api_subject subject, const char *field, const char *cause)
{
    AUTO_FREE char *after = text_format(" is invalid: %s: %s", field, cause);
    begin_about(out, "Invalid", "", subject, after);
    buffer_append_text(out, ",\"causes\":[{");
    print_member(out, "reason", "FieldValueInvalid");
    print_member(out, "message", cause);
    print_member(out, "field", field);
    buffer_append_text(out, "}]");
    return end_about(out, 422);
}

int api_status_token_expired(struct buffer *out, const char *token)
{
    begin(out, "Expired",
          "The provided continue parameter is too old to display a consistent list result. You can start a new list "
          "without the continue parameter, or use the continue token in this response to retrieve the remainder of "
          "the results. Continuing with the provided token results in an inconsistent list - objects that were "
          "created, modified, or deleted between the time the first chunk was returned and now may show up in the "
          "list.",
          token);
    return end(out, 410);
}

int api_status_deleted(struct buffer *out, struct api_subject subject, const char *uid)
{
    begin(out, NULL, NULL, NULL);
    begin_details(out, subject);
    print_member(out, "uid", uid);
    buffer_append_text(out, "}}");
    return 200;
}

int api_status_created(struct buffer *out)
{
    begin(out, NULL, NULL, NULL);
    return end(out, 201);
}

int api_status_not_modelled(struct buffer *out, const char *what)
{
    return api_status_failure(out, 501, "NotImplemented", "the model of the API server leaves this out: %s", what);
}
