/*
 * File names are bytes, and the protocol's strings are Unicode. This is how one travels as the other.
 *
 * A byte that is not part of valid UTF-8 is shown as the private-use character U+10FE00 plus that byte. A name that
 * really holds one of those characters is shown byte by byte in the same way, so every name has a text that leads back
 * to it. All other names are their own text.
 */
#pragma once

#include "base/buffer.h"

/* Both append to `out`. */
void name_to_text(struct buffer *out, struct slice name);
/* Bytes that are not UTF-8 stand for themselves. */
void name_from_text(struct buffer *out, struct slice text);
/* Appends the name's text as a JSON string, with its quotes. */
void name_to_json(struct buffer *out, struct slice name);

/* What follows the last slash. */
const char *name_of_path(const char *path);
/* The caller frees it. Either part may be empty. */
char *name_join(const char *directory, const char *name);
/* Orders paths as a walk that takes each directory's names in the order of their bytes. */
int name_compare_paths(const char *a, const char *b);
