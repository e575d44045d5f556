/*
 * Lets test/e2e/test_sim_store.py call the model of the API server, on a virtual clock.
 *
 *   api_driver CRD_FOLDER
 *
 * Each line of input is a JSON command, and gets one line of JSON:
 *
 *   {"do": "send", "method", "target", "accept", "contentType", "body", "author"}  ->  {"status", "body", "watch"}
 *   {"do": "read", "watch"}       ->  {"events", "ended", "notified"}
 *   {"do": "advance", "seconds"}, {"do": "compact"}
 *   {"do": "changes"}             ->  {"changes"}, all that an observer has heard since the last time
 *   {"do": "walk", "plural"}      ->  {"objects"}, read directly
 */
#include "base/text.h"
#include "test/sim/api/server.h"
#include "test/sim/crds/crds.h"
#include "test/unit/support/virtual_process.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#define WATCH_LIMIT 256

struct driven_watch {
    struct api_watch *watch;
    bool notified;
};

struct api_driver {
    struct process *process;
    struct api_server *server;
    struct api_observer observer;
    struct buffer changes, out;
    struct driven_watch watches[WATCH_LIMIT];
    int watch_count;
};

static const char *text_at(const cJSON *command, const char *name)
{
    return json_string(json_at(command, name), NULL);
}

static void separate(struct buffer *out)
{
    if (out->length && out->data[out->length - 1] != '[')
        buffer_append_text(out, ",");
}

static void on_changed(struct api_observer *observer, const struct api_change *change)
{
    struct api_driver *driver = container_of(observer, struct api_driver, observer);
    const struct api_object *subject = api_change_object(change);
    assert(api_server_get(driver->server, change->kind->plural, subject->namespace, subject->name) == change->after);
    separate(&driver->changes);
    buffer_printf(&driver->changes, "{\"version\":%" PRId64 ",\"author\":%s,\"before\":%s,\"after\":%s}",
                  change->version, (const char *)change->author, change->before ? change->before->text.data : "null",
                  change->after ? change->after->text.data : "null");
}

static void on_ready(void *context)
{
    ((struct driven_watch *)context)->notified = true;
}

static void send_request(struct api_driver *driver, const cJSON *command)
{
    assert(driver->watch_count < WATCH_LIMIT);
    struct driven_watch *slot = &driver->watches[driver->watch_count];
    AUTO_FREE char *author = json_print(json_at(command, "author"));
    AUTO_BUFFER struct buffer body = {0};
    struct api_request request = {
        .method = text_at(command, "method"),
        .target = text_at(command, "target"),
        .accept = text_at(command, "accept"),
        .content_type = text_at(command, "contentType"),
        .body = slice_of(text_at(command, "body")),
        .author = author,
        .ready = on_ready,
        .context = slot,
    };
    struct api_response response = api_server_handle(driver->server, &request, &body);
    buffer_printf(&driver->out, "\"status\":%d,\"body\":%s", response.status, body.length ? body.data : "null");
    if ((slot->watch = response.watch))
        buffer_printf(&driver->out, ",\"watch\":%d", driver->watch_count++);
}

static void read_watch(struct api_driver *driver, int index)
{
    assert(index >= 0 && index < driver->watch_count);
    struct driven_watch *slot = &driver->watches[index];
    AUTO_BUFFER struct buffer line = {0};
    buffer_append_text(&driver->out, "\"events\":[");
    for (; api_watch_read(slot->watch, &line); buffer_consume(&line, line.length)) {
        assert(strchr(line.data, '\n') == line.data + line.length - 1);
        separate(&driver->out);
        buffer_append(&driver->out, line.data, line.length - 1);
    }
    buffer_printf(&driver->out, "],\"ended\":%s,\"notified\":%s", api_watch_ended(slot->watch) ? "true" : "false",
                  slot->notified ? "true" : "false");
    slot->notified = false;
}

static bool print_tree(void *context, const struct api_object *object)
{
    AUTO_FREE char *text = json_print(object->json);
    separate(context);
    buffer_append_text(context, text);
    return true;
}

static void obey(struct api_driver *driver, const cJSON *command)
{
    const char *action = text_at(command, "do");
    if (text_equal(action, "send")) {
        send_request(driver, command);
    } else if (text_equal(action, "read")) {
        read_watch(driver, json_int(json_at(command, "watch"), -1));
    } else if (text_equal(action, "advance")) {
        virtual_process_advance(driver->process, json_integer(json_at(command, "seconds"), 0) * SECOND);
    } else if (text_equal(action, "compact")) {
        api_server_compact(driver->server);
    } else if (text_equal(action, "changes")) {
        buffer_printf(&driver->out, "\"changes\":[%s]", buffer_slice(&driver->changes).data);
        buffer_free(&driver->changes);
    } else {
        assert(text_equal(action, "walk"));
        buffer_append_text(&driver->out, "\"objects\":[");
        api_server_walk(driver->server, text_at(command, "plural"), print_tree, &driver->out);
        buffer_append_text(&driver->out, "]");
    }
}

int main(int count, char **arguments)
{
    struct error error = {"usage: api_driver CRD_FOLDER"};
    struct api_catalog *catalog = count == 2 ? crds_load(arguments[1], &error) : NULL;
    if (!catalog) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    struct api_driver driver = {.process = virtual_process_new(1), .observer.changed = on_changed};
    driver.server = api_server_new(driver.process, catalog, (struct api_server_options){.stale_bookmarks = true});
    api_server_observe(driver.server, &driver.observer);

    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; buffer_free(&driver.out)) {
        AUTO_JSON cJSON *command = json_parse(slice_of(line));
        obey(&driver, command);
        printf("{%s}\n", buffer_slice(&driver.out).data);
        fflush(stdout);
    }

    for (int i = 0; i < driver.watch_count; i++)
        api_watch_close(driver.watches[i].watch);
    api_server_free(driver.server);
    buffer_free(&driver.changes);
    virtual_process_free(driver.process);
    api_catalog_free(catalog);
    return 0;
}
