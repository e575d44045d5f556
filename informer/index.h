/* Groups a cache's objects by a text that each of them gives. informer_index makes one. */
#pragma once

#include "base/object.h"

struct informer_index;

size_t informer_index_count(const struct informer_index *index, const char *value);
void informer_index_each(const struct informer_index *index, const char *value,
                         void (*visit)(void *context, const void *object), void *context);

/* The rest is for the store. `value_of` borrows the text from an object, or leaves the object out with NULL. */
struct informer_index *informer_index_new(const struct hash_seed *seed, const char *(*value_of)(const void *object));
/* It must be empty. */
void informer_index_free(struct informer_index *index);
/* The index borrows the object until it is removed. */
void informer_index_add(struct informer_index *index, const struct object *object);
void informer_index_remove(struct informer_index *index, const struct object *object);
