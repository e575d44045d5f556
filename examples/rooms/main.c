/* Chat rooms, one per key: clients on port 8080, and Berth's handler calls on 8081. */
#include "base/text.h"
#include "faults.h"
#include "journal.h"
#include "room.h"
#include "work.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

static void respond_with_json(struct request *request, void (*write_json)(const struct request *, struct buffer *))
{
    AUTO_BUFFER struct buffer json = {0};
    write_json(request, &json);
    respond_with(request, 200, "Content-Type: application/json\r\n", buffer_slice(&json));
}

static void serve_client(struct request *request)
{
    const char *query = request->query.data;
    if (request_is(request, "GET", "/healthz")) {
        respond(request, 200, "ok");
        return;
    }
    journal_begin(request);
    if (!room_admit(request, true) || !faults_apply(request, query))
        return;
    if (strcasecmp(request_header(request, "Upgrade"), "websocket") == 0) {
        room_chat(request);
    } else if (request_is(request, "GET", "/messages")) {
        respond_with_json(request, room_list_messages);
    } else if (request_is(request, "POST", "/messages")) {
        room_say(request, buffer_slice(&request->body));
        respond_with_json(request, room_describe);
    } else if (text_equal(request->path.data, "/busy")) {
        room_set_busy(request, !text_equal(request->method, "DELETE"));
        respond_with_json(request, room_describe);
    } else if (text_equal(request->path.data, "/echo")) {
        respond_with(request, 200, "", buffer_slice(&request->body));
    } else if (text_equal(request->path.data, "/stream")) {
        respond_in_chunks(request, slice_of("tick\n"), query_number(query, "n", 10), query_number(query, "every", 100));
    } else if (text_equal(request->path.data, "/")) {
        respond_with_json(request, room_describe);
    } else {
        respond(request, 404, "no such path");
    }
}

static void dispatch_call(struct request *request)
{
    if (request_is(request, "POST", "/construct"))
        room_construct(request);
    else if (request_is(request, "POST", "/close"))
        room_close(request);
    else if (request_is(request, "POST", "/idle-check"))
        respond(request, room_is_busy(request) ? 423 : 200, "");
    else if (request_is(request, "POST", "/echo"))
        respond_with(request, 200, "", buffer_slice(&request->body));
    else if (request_is(request, "POST", "/words"))
        work_count_words(request);
    else
        respond(request, 404, "no such handler");
}

static void serve_berth(struct request *request)
{
    if (text_equal(request->path.data, "/faults")) {
        faults_configure(request);
        return;
    }
    journal_begin(request);
    if (!room_admit(request, !request_is(request, "POST", "/construct") && !request_is(request, "POST", "/close")))
        return;
    if (text_has_prefix(request->path.data, "/jobs/")) {
        work_follow_up(request);
        return;
    }
    AUTO_FREE char *directives = faults_for_call(request);
    if (request_is(request, "POST", "/async"))
        work_begin(request, query_number(directives, "delay", 0), (int)query_number(directives, "status", 200));
    else if (faults_apply(request, directives))
        dispatch_call(request);
}

static int setting(const char *name, int fallback)
{
    int64_t number = fallback;
    if (getenv(name))
        text_to_integer(getenv(name), &number);
    return (int)number;
}

int main(void)
{
    rooms_init();
    /* As a container's first process it inherits the orphans of exec handlers. This has the kernel reap them. */
    signal(SIGCHLD, SIG_IGN);
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);

    journal_event("start");
    int start_delay = setting("ROOMS_START_DELAY", 0);
    if (sigtimedwait(&stops, NULL, &(struct timespec){start_delay / 1000, start_delay % 1000 * 1000000L}) < 0) {
        server_start(setting("ROOMS_HANDLER_PORT", 8081), serve_berth);
        server_start(setting("ROOMS_PORT", 8080), serve_client);
        int received;
        sigwait(&stops, &received);
        poll(NULL, 0, setting("ROOMS_STOP_DELAY", 0));
    }
    journal_event("stop");
    _exit(0);
}
