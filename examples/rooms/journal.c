#include "journal.h"

#include "base/text.h"
#include "now.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#define PAYLOAD_SHOWN 4096

const char *own_name(void)
{
    const char *name = getenv("HOSTNAME");
    return name ? name : "";
}

void quote(struct buffer *out, struct slice text)
{
    AUTO_BUFFER struct buffer valid = {0};
    utf8_repair(&valid, text);
    buffer_append_text(out, "\"");
    for (size_t i = 0; i < valid.length; i++) {
        unsigned char byte = (unsigned char)valid.data[i];
        if (byte < ' ' || byte == '"' || byte == '\\')
            buffer_printf(out, "\\u%04x", byte);
        else
            buffer_append(out, &byte, 1);
    }
    buffer_append_text(out, "\"");
}

static void add_text(struct buffer *line, const char *name, const char *text)
{
    if (!text || !*text)
        return;
    buffer_printf(line, ",\"%s\":", name);
    quote(line, slice_of(text));
}

static void add_facts(struct buffer *line, const struct request *request)
{
    static const char *const texts[][2] = {
        {"uid", "Berth-Instance-UID"}, {"task", "Berth-Task"},       {"job", "Berth-Job"},
        {"step", "Berth-Step"},        {"subject", "Berth-Subject"},
    };
    static const char *const numbers[][2] = {
        {"epoch", "Berth-Epoch"}, {"attempt", "Berth-Attempt"}, {"serial", "Berth-Serial"},
        {"shard", "Berth-Shard"}, {"shards", "Berth-Shards"},
    };
    const char *call = request_header(request, "Berth-Call");
    buffer_printf(line, ",\"id\":%" PRId64, request->id);
    add_text(line, "call", *call ? call : "request");
    add_text(line, "method", request->method);
    add_text(line, "path", request->path.data);
    add_text(line, "query", request->query.data);
    add_text(line, "key", request->key);
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        add_text(line, texts[i][0], request_header(request, texts[i][1]));
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        if (*request_header(request, numbers[i][1]))
            buffer_printf(line, ",\"%s\":%" PRId64, numbers[i][0], request_number(request, numbers[i][1]));
    }
}

/* Frees `fields`. The time is taken under the lock, so that it never goes back from one line to the next. */
static void write_line(const char *event, struct buffer *fields)
{
    add_text(fields, "pod", own_name());
    flockfile(stdout);
    printf("{\"time\":%" PRId64 ",\"event\":\"%s\"%s}\n", now_on(CLOCK_REALTIME), event, buffer_slice(fields).data);
    fflush(stdout);
    funlockfile(stdout);
    buffer_free(fields);
}

void journal_event(const char *event)
{
    struct buffer fields = {0};
    add_text(&fields, "uid", getenv("BERTH_INSTANCE_UID"));
    write_line(event, &fields);
}

void journal_begin(struct request *request)
{
    static atomic_long last_id;
    if (getenv("ROOMS_QUIET"))
        return;
    struct buffer fields = {0};
    request->id = ++last_id;
    add_facts(&fields, request);
    buffer_printf(&fields, ",\"bytes\":%zu,\"payload\":", request->body.length);
    quote(&fields, (struct slice){request->body.data, MIN(request->body.length, PAYLOAD_SHOWN)});
    write_line("begin", &fields);
}

void journal_end(const struct request *request, int status)
{
    if (!request->id)
        return;
    struct buffer fields = {0};
    add_facts(&fields, request);
    buffer_printf(&fields, ",\"status\":%d", status);
    add_text(&fields, "refused", request->refusal);
    add_text(&fields, "count", request->note);
    write_line("end", &fields);
}
