/* Reads an agent's answer about a run. The sandbox's code can take the agent's place, so none of it is trusted. */
#pragma once

#include "api/agent_run.h"
#include "controller/handler/output.h"

#define AGENT_REFUSAL_LIMIT 200

/* Set `streams` and zero the rest. It holds no memory. */
struct agent_answer {
    struct output *streams[AGENT_STREAM_COUNT];
    struct agent_report report;         /* its lengths count down */
    char line[AGENT_REFUSAL_LIMIT + 1]; /* the report, or the start of a refusal; always printable ASCII */
    size_t line_length;
    bool has_report, malformed;
};

/* What to ask for of a stream: one byte too many, which shows that its start is missing. */
static inline size_t agent_answer_limit(const struct output *stream)
{
    return stream->limit + 1;
}

/* Takes the next piece of the body. Returns false when it wants no more, so an endless answer is not read. */
bool agent_answer_read(struct agent_answer *answer, int status, struct slice bytes);
/* Whether it has had a report and exactly the output which that announced. */
bool agent_answer_is_whole(const struct agent_answer *answer);
