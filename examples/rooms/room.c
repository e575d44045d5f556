#include "room.h"

#include "base/map.h"
#include "base/text.h"
#include "journal.h"
#include "websocket.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGES_KEPT 100

struct room {
    struct map_node node;
    char *key, *topic;
    int64_t epoch, said;
    char *messages[MESSAGES_KEPT];
    struct list members;
    bool busy;
};

struct member {
    struct list_node node;
    int socket;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct hash_seed seed;
static struct map rooms = {&seed};
static struct room common;

void rooms_init(void)
{
    if (getentropy(&seed, sizeof seed) != 0)
        abort();
}

static void unlock(UNUSED const int *held)
{
    pthread_mutex_unlock(&mutex);
}

/* Until the end of the block. */
#define LOCK CLEANUP(unlock) UNUSED const int held = pthread_mutex_lock(&mutex)

static int64_t epoch_of(const struct request *request)
{
    return request_number(request, "Berth-Epoch");
}

static struct room *of_any_epoch(const struct request *request)
{
    return request->key ? map_get(&rooms, request->key, struct room, node) : &common;
}

static struct room *find(const struct request *request)
{
    struct room *room = of_any_epoch(request);
    return room && room->epoch == epoch_of(request) ? room : NULL;
}

static void demolish(struct room *room)
{
    list_for_each(member, &room->members, struct member, node) {
        shutdown(member->socket, SHUT_RDWR);
        list_remove(&member->node);
    }
    for (size_t i = 0; i < MESSAGES_KEPT; i++)
        free(room->messages[i]);
    map_remove(&rooms, &room->node);
    free(room->key);
    free(room->topic);
    free(room);
}

/* Berth may repeat a call with the same epoch. A lower one comes from the past. */
static bool build(const struct request *request, struct slice topic)
{
    LOCK;
    struct room *room = of_any_epoch(request);
    if (room == &common || (room && room->epoch >= epoch_of(request)))
        return room->epoch == epoch_of(request);
    if (room)
        demolish(room);
    room = memory_new(struct room);
    *room = (struct room){.key = text_copy(request->key), .topic = text_from_slice(topic), .epoch = epoch_of(request)};
    map_insert(&rooms, &room->node, room->key);
    return true;
}

static bool refuse(struct request *request, const char *why)
{
    request->refusal = why;
    respond(request, 409, why);
    return false;
}

void room_construct(struct request *request)
{
    if (build(request, buffer_slice(&request->body)))
        respond(request, 200, "constructed");
    else
        refuse(request, "wrong epoch");
}

void room_close(struct request *request)
{
    {
        LOCK;
        struct room *room = of_any_epoch(request);
        if (room && room != &common && room->epoch <= epoch_of(request))
            demolish(room);
    }
    respond(request, 200, "closed");
}

static const char *objection(const struct request *request)
{
    LOCK;
    return find(request) ? NULL : of_any_epoch(request) ? "wrong epoch" : "not constructed";
}

bool room_admit(struct request *request, bool needs_room)
{
    const char *own = getenv("BERTH_INSTANCE_UID");
    const char *meant = request_header(request, "Berth-Instance-UID");
    if (own && *meant && !text_equal(own, meant))
        return refuse(request, "wrong instance");
    if (needs_room && getenv("ROOMS_OPEN"))
        build(request, slice_of(NULL));
    const char *why = needs_room ? objection(request) : NULL;
    return !why || refuse(request, why);
}

void room_describe(const struct request *request, struct buffer *json)
{
    LOCK;
    const struct room *room = find(request);
    buffer_append_text(json, "{\"pod\":");
    quote(json, slice_of(own_name()));
    if (room) {
        buffer_append_text(json, ",\"key\":");
        quote(json, slice_of(room->key));
        buffer_append_text(json, ",\"topic\":");
        quote(json, slice_of(room->topic));
        buffer_printf(json, ",\"epoch\":%" PRId64 ",\"messages\":%" PRId64 ",\"members\":%zu", room->epoch, room->said,
                      room->members.length);
    }
    buffer_append_text(json, "}\n");
}

void room_list_messages(const struct request *request, struct buffer *json)
{
    LOCK;
    const struct room *room = find(request);
    int64_t said = room ? room->said : 0;
    int64_t wanted = query_number(request->query.data, "n", MESSAGES_KEPT);
    buffer_append_text(json, "[");
    for (int64_t i = MAX(0, said - MAX(0, MIN(wanted, MESSAGES_KEPT))); room && i < said; i++) {
        quote(json, slice_of(room->messages[i % MESSAGES_KEPT]));
        buffer_append_text(json, i + 1 < said ? "," : "");
    }
    buffer_append_text(json, "]\n");
}

void room_say(const struct request *request, struct slice message)
{
    LOCK;
    struct room *room = find(request);
    if (!room)
        return;
    char **place = &room->messages[room->said++ % MESSAGES_KEPT];
    free(*place);
    *place = text_from_slice(message);
    list_for_each(member, &room->members, struct member, node)
        websocket_send(member->socket, utf8_valid(message) ? FRAME_TEXT : FRAME_BINARY, message);
}

void room_set_busy(const struct request *request, bool busy)
{
    LOCK;
    struct room *room = find(request);
    if (room)
        room->busy = busy;
}

bool room_is_busy(const struct request *request)
{
    LOCK;
    const struct room *room = find(request);
    return room && room->busy;
}

static bool join(const struct request *request, struct member *member)
{
    LOCK;
    struct room *room = find(request);
    if (room && websocket_accept(request))
        list_append(&room->members, &member->node);
    return member->node.list != NULL;
}

void room_chat(struct request *request)
{
    struct member member = {.socket = request->socket};
    for (bool open = join(request, &member); open;) {
        AUTO_BUFFER struct buffer data = {0};
        enum frame_type type = websocket_receive(request->socket, &data);
        open = type != FRAME_CLOSE;
        if (type == FRAME_TEXT || type == FRAME_BINARY) {
            room_say(request, buffer_slice(&data));
        } else if (type != FRAME_PONG) {
            LOCK;
            websocket_send(request->socket, open ? FRAME_PONG : FRAME_CLOSE, buffer_slice(&data));
        }
    }
    LOCK;
    list_remove(&member.node);
    request->last = true;
    journal_end(request, 101);
}
