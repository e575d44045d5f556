/*
 * What the Task reconciler remembers during a term, shared by its files:
 *
 *     tasks.c     reconciles each Task, and is the only one to write it
 *     line.c      puts a waiting Task where the right pools or instance will find it
 *     route.c     which pools serve which Tasks
 *     dispatch.c  seats waiting Tasks in slots, and asks for slots and pods
 *     worker.c    an instance's slots
 *     attempt.c   the call
 *
 * Changes only mark things as stirred. Dispatch then runs once for all of them, from a clean stack.
 */
#pragma once

#include "base/metrics.h"
#include "controller/handler/handler_client.h"
#include "controller/resource/hold.h"
#include "controller/runtime/reconciler.h"
#include "controller/task/backlog.h"
#include "controller/task/chores.h"
#include "controller/task/input.h"
#include "controller/task/notes.h"
#include "controller/task/status.h"

struct tasks {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct resources *resources;
    struct reconciler *reconciler;
    struct informer_subscription subscription;
    struct fleet_listener listener;
    struct metrics_collector collector;
    struct inputs inputs;
    struct notes *notes;
    struct map entries, sources, routes, servers;
    struct list attempts;
    struct list stirred_routes, stirred_servers, stirred_workers;
    struct timer dispatch;
    uint64_t turns;
    size_t unseen; /* entries from before the term that have not been reconciled; nothing is seated until they are */
    struct list writes;
    struct chores chores;
};

/* A Task that has not finished. */
struct entry {
    struct map_node node;
    struct tasks *tasks;
    char *key;
    const struct task *task;
    instant arrived_at;
    struct ticket ticket;
    struct route *route; /* while it is in line */
    struct list_node route_node;
    struct worker *waits_for; /* whose backlog has the ticket, if the Task waits for one instance */
    struct key_hold *hold;
    const struct pool *held_pool;
    instant held_at;
    struct attempt *attempt;
    char *fetch_failure; /* why its input could not be fetched the last time, or NULL */
    unsigned fetch_failures;
    instant fetch_again_at;
    bool unseen;
};

/* The Tasks of one pool or queue that ask the same of a pool, so that the same pools can run them all. */
struct route {
    struct map_node node;
    struct list_node source_node, stirred_node;
    struct source *source;
    char *name, *handler;
    bool has_args, has_key;
    struct list entries;
    struct backlog backlog; /* those without a key */
    struct list links;      /* by the pools' names */
    struct cause *obstacle; /* why it has no links */
    struct cause *trouble;  /* why none of its pools has an instance */
};

/* A pool serves a route. */
struct link {
    struct list_node route_node, server_node;
    struct route *route;
    struct server *server;
    int64_t share; /* of the route's backlog that counts toward this pool */
};

/* A pool, by its `namespace/name`. */
struct server {
    struct map_node node;
    struct list_node stirred_node, pass_node;
    char *key;
    const struct pool *pool; /* NULL if there is none */
    struct list memberships, links;
    struct list workers, vacant; /* all, and those with a slot that can be used now */
    int64_t waiting;             /* the sum of its shares */
    int64_t spare;               /* slots that are wanted and have no Task */
};

/* An instance that has slots or Tasks: its `task_state`. */
struct worker {
    struct list_node server_node, vacant_node, stirred_node;
    struct tasks *tasks;
    struct server *server;
    struct instance *instance;
    struct list attempts;
    struct backlog backlog; /* Tasks on the keys that it holds, or retries that avoid another instance */
    struct timer linger;
    int spare, peak;
    bool has_run; /* or may have, under an earlier leader */
};

struct attempt {
    struct list_node node, worker_node;
    struct tasks *tasks;
    struct entry *entry;   /* NULL once it is dropped, while its call is being stopped */
    struct worker *worker; /* NULL once the instance has gone */
    const struct pool *pool;
    const struct handler *handler;
    struct take take;
    struct input *input;      /* until the call, if the cache lacks it */
    const struct task *taken; /* until the call: the Task as it was taken, with its input */
    struct note *note;
    enum attempt_stage stage;
    struct call *call;
    char *failed_on; /* the UID of the pod of the attempt before, or NULL */
    char *record;    /* the ID of an exec's record */
    char *location;
    struct outcome outcome;
    bool key_closed, pod_restarted; /* why its call is being stopped */
};

void entry_enqueue(const struct entry *entry);

/* Returns what keeps it from starting, other than its turn, and sets when to look again if that matters. */
struct cause *line_join(struct entry *entry, instant now, instant *look_again_at);
/* Keeps the hold on its key. */
void line_leave(struct entry *entry);
void line_hold_key(struct entry *entry, const struct pool *pool);
/* The instance that has its key, if that is fit to run it. */
struct instance *line_key_instance(const struct entry *entry, int64_t *epoch);
void line_release_key(struct entry *entry);

void route_join(struct entry *entry);
void route_leave(struct entry *entry);
struct server *server_for(struct tasks *tasks, const char *key);
/* Makes it serve what this version of its Pool says. Takes NULL for no Pool. */
void server_set_pool(struct tasks *tasks, struct server *server, const struct pool *pool);
void server_free_if_unused(struct tasks *tasks, struct server *server);

void dispatch_start(struct tasks *tasks);
/* A pool is passed over while its notes are read. This takes it up again. */
void dispatch_resume(struct tasks *tasks, const char *pool_key);
void dispatch_stop(struct tasks *tasks);
void dispatch_stir(struct tasks *tasks, struct list *list, struct list_node *node);

/* The instance must have a group. */
struct worker *worker_for(struct tasks *tasks, struct instance *instance);
void worker_stir(struct worker *worker);
/* Brings its slots and its server's sums up to date. May free it. */
void worker_review(struct worker *worker);
/* Whether a Task without a key may start on it, given a slot. */
bool worker_takes_tasks(const struct worker *worker);
void worker_free(struct worker *worker);

/* Gives the entry a slot, and has it reconciled. */
void attempt_seat(struct entry *entry, struct worker *worker);
bool attempt_seat_holds(const struct attempt *attempt);
bool attempt_lacks_input(const struct attempt *attempt);
/* Has the entry reconciled when the input is there. If it cannot be had, the entry loses its seat for a while. */
void attempt_fetch_input(struct attempt *attempt);
/* Fixes the attempt's number, time, epoch and input. */
const struct take *attempt_prepare_take(struct attempt *attempt, instant now);
bool attempt_is_in_status(const struct attempt *attempt, const struct task *task);
bool attempt_key_closed(const struct attempt *attempt);
void attempt_call(struct attempt *attempt);
/* Takes over the attempt that the status names: attaches to it, or ends it as lost. */
void attempt_attach(struct entry *entry, instant now);
/* Stops the attempt that a note names, if its Task is gone. It holds a slot until then. */
void attempt_stop_orphan(struct tasks *tasks, struct instance *instance, const struct attempt_note *note);
void attempt_stop(struct attempt *attempt);
/* Parts it from its entry. It is freed once nothing of it runs. */
void attempt_drop(struct attempt *attempt);
/* Ends it if its pod has stopped or lost it; `gone` also parts it from its worker. Does not call the fleet. */
void attempt_check_instance(struct attempt *attempt, bool gone);
/* Whether another leader could learn its outcome. */
bool attempt_can_be_handed_over(const struct attempt *attempt);
/* Queues the Task again, without counting the attempt, if its call certainly has not started. May free it. */
void attempt_give_back_if_unstarted(struct attempt *attempt);
void attempt_free(struct attempt *attempt);
