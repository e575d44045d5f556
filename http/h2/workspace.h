/*
 * What the connections of one HTTP/2 server or client share: scratch space, and the work that waits for a clean stack.
 *
 * nghttp2's callbacks and the owners' calls only record what has happened, and queue a job. So no owner runs inside
 * nghttp2, and all that one turn of the loop writes to a connection leaves in one system call.
 */
#pragma once

#include "base/list.h"
#include "http/date.h"
#include "http/h2/header_list.h"
#include "net/connection.h"

/* Embedded in its owner, who takes `node` out of its list before freeing it. */
struct h2_job {
    struct list_node node;
    void (*run)(struct h2_job *job);
};

struct h2_workspace {
    struct process *process;
    struct budget *budget;
    struct list flushes; /* of connections */
    struct list notices; /* for the owners of streams */
    struct timer timer;
    size_t owned_streams;

    struct buffer output; /* of the connection that is being flushed */
    struct h2_header_list headers;
    struct http_date date;
    /* The part that was last read. */
    struct http_head *read_head, *read_trailers;
    struct buffer read_data;
};

void h2_workspace_init(struct h2_workspace *workspace, struct network *network);
void h2_workspace_destroy(struct h2_workspace *workspace);
/* The job runs before the loop next waits, once however often it is queued. */
void h2_workspace_queue(struct h2_workspace *workspace, struct list *queue, struct h2_job *job);
/* Runs the notices now. Call it only from the loop. */
void h2_workspace_notify(struct h2_workspace *workspace);
void h2_workspace_drop_read(struct h2_workspace *workspace);
