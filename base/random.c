#include "base/random.h"

#include "base/process.h"

uint64_t random_number(const struct process *process)
{
    return process->platform->random(process->platform);
}

void random_bytes(const struct process *process, unsigned char *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
        uint64_t number = random_number(process);
        memcpy(bytes + at, &number, MIN(sizeof number, count - at));
    }
}

struct random_name random_name(const struct process *process)
{
    static const char letters[32] = "abcdefghijkmnpqrstuvwxyz23456789";
    struct random_name name = {0};
    unsigned char bytes[sizeof name.text - 1];
    random_bytes(process, bytes, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        name.text[i] = letters[bytes[i] % (i ? 32 : 16)];
    return name;
}

duration random_backoff(const struct process *process, unsigned failures, duration first, duration limit)
{
    duration delay = first;
    for (unsigned i = 1; i < failures && delay < limit; i++)
        delay *= 2;
    delay = MIN(delay, limit);
    return delay + (duration)(random_number(process) % (uint64_t)(delay / 10 + 1));
}
