/*
 * Cuts a list or a watch stream into its items as the bytes arrive, so that only one item is ever parsed at a time.
 * It drops managedFields, which is half of a typical object, and anything nested too deeply to parse.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Set `list` and `item`, and zero the rest. */
struct splitter {
    bool list; /* a List object, and not a stream of watch events */
    /* The tree lives for the call. False stops the splitter, which may have been freed meanwhile. */
    bool (*item)(struct splitter *splitter, const cJSON *item);

    struct buffer envelope; /* a list without its items */
    bool pruned;            /* the current item lost a part that was too deep */
    struct buffer text;
    int depth, skipping_from;
    bool quoted, escaped, in_items;
};

enum split_result { SPLIT_MORE, SPLIT_STOPPED, SPLIT_MALFORMED };

enum split_result splitter_feed(struct splitter *splitter, struct slice bytes, struct error *error);
/* Frees its memory and leaves it ready for another stream. */
void splitter_reset(struct splitter *splitter);
