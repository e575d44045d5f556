/* Splits an agent's answer into its report and the two streams, or keeps the first line of a refusal. */
#include "controller/handler/agent_answer.h"

_Static_assert(AGENT_MAX_REPORT_SIZE <= AGENT_REFUSAL_LIMIT, "a report must fit the line");

/* Takes bytes until the line has ended or reached `limit`. Returns whether it has. */
static bool read_line(struct agent_answer *answer, struct slice *bytes, size_t limit)
{
    while (bytes->length && answer->line_length < limit) {
        char byte = *bytes->data;
        *bytes = slice_after(*bytes, 1);
        if (byte == '\n')
            return true;
        answer->line[answer->line_length++] = (char)(byte >= ' ' && byte < 0x7f ? byte : '?');
    }
    return answer->line_length == limit;
}

static bool decode_report(struct agent_answer *answer)
{
    const size_t *lengths = answer->report.lengths;
    return answer->line_length < AGENT_MAX_REPORT_SIZE &&
           agent_report_decode(&answer->report, (struct slice){answer->line, answer->line_length}) &&
           lengths[AGENT_STDOUT] <= agent_answer_limit(answer->streams[AGENT_STDOUT]) &&
           lengths[AGENT_STDERR] <= agent_answer_limit(answer->streams[AGENT_STDERR]);
}

bool agent_answer_read(struct agent_answer *answer, int status, struct slice bytes)
{
    if (status != 200)
        return !read_line(answer, &bytes, AGENT_REFUSAL_LIMIT);
    if (!answer->has_report) {
        if (!read_line(answer, &bytes, AGENT_MAX_REPORT_SIZE))
            return true;
        answer->has_report = decode_report(answer);
    }
    for (size_t i = 0; answer->has_report && i < AGENT_STREAM_COUNT && bytes.length; i++) {
        size_t count = MIN(bytes.length, answer->report.lengths[i]);
        output_append(answer->streams[i], (struct slice){bytes.data, count});
        answer->report.lengths[i] -= count;
        bytes = slice_after(bytes, count);
    }
    answer->malformed = !answer->has_report || bytes.length;
    return !answer->malformed;
}

bool agent_answer_is_whole(const struct agent_answer *answer)
{
    return answer->has_report && !answer->malformed && !answer->report.lengths[AGENT_STDOUT] &&
           !answer->report.lengths[AGENT_STDERR];
}
