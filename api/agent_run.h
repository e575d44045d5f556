/*
 * How the controller has an agent run an exec handler. Like agent.h, none of this may change. Below AGENT_RUNS_PATH:
 *
 *     PUT ID       starts a run. The body is an order and then the payload. An ID that is known starts nothing
 *     GET ID       waits for a run
 *     POST ID      stops a run, and waits for it
 *     DELETE       does only what AGENT_FIELD_REMOVE asks
 *
 * The first three get the head of a 200 as soon as the agent has a record of the ID. The body follows when the run has
 * ended: a report, and then the ends of the two streams. GET and POST of an unknown ID bar it from starting. Any other
 * status means that the request has done nothing, and its body says why.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/time.h"

/* On any of those requests: the IDs of records that may go, separated by spaces. */
#define AGENT_FIELD_REMOVE "Berth-Remove"
/* Holds the run's ID, so that a stop finds the children that have left the process group. */
#define AGENT_RUN_VARIABLE "BERTH_RUN"

#define AGENT_MAX_RUN_ID 128
#define AGENT_MAX_ORDER_SIZE ((size_t)256 * 1024)
#define AGENT_MAX_PAYLOAD_SIZE ((size_t)16 * 1024 * 1024)
#define AGENT_MAX_OUTPUT_SIZE ((size_t)16 * 1024 * 1024)
/* Of a report, with its newline. */
#define AGENT_MAX_REPORT_SIZE 64

enum { AGENT_STDOUT, AGENT_STDERR, AGENT_STREAM_COUNT };

/* Letters, digits and dashes. */
bool agent_run_id_valid(struct slice id);

/* On the wire it is words of the form NAME=VALUE that each end with NUL, and then an empty word. */
struct agent_order {
    char **command;   /* ends with NULL */
    char **variables; /* NAME=VALUE; ends with NULL */
    duration timeout, stop_grace;
    size_t limits[AGENT_STREAM_COUNT]; /* how much of each stream's end to keep */
    bool keep;                         /* the result, also after it has been reported */
};

void agent_order_encode(struct buffer *out, const struct agent_order *order);
/* The length of the order that these bytes begin with, or 0 if its end has not come. */
size_t agent_order_length(struct slice bytes);
/* `bytes` is exactly one order. The words are borrowed from it, and the two lists are for agent_order_destroy. */
bool agent_order_decode(struct agent_order *order, struct slice bytes, struct error *error);
void agent_order_destroy(struct agent_order *order);

enum agent_verdict {
    AGENT_RUN_EXITED,
    AGENT_RUN_EXPIRED,   /* the agent stopped it at its timeout */
    AGENT_RUN_STOPPED,   /* on request */
    AGENT_RUN_UNKNOWN,   /* there is no record, and nothing of it runs */
    AGENT_RUN_FORGOTTEN, /* there is no record, and an earlier agent in this container may have started it */
};

/* On the wire it is one line: VERDICT EXIT_CODE STDOUT_LENGTH STDERR_LENGTH. */
struct agent_report {
    enum agent_verdict verdict;
    int exit_code;
    size_t lengths[AGENT_STREAM_COUNT];
};

void agent_report_encode(struct buffer *out, const struct agent_report *report);
/* `line` is without its newline. */
bool agent_report_decode(struct agent_report *report, struct slice line);
