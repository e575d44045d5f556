/*
 * Strangers' text, made safe for a terminal. Control characters, invisible characters and bytes that are not UTF-8
 * become `\xNN`. In a locale other than UTF-8, so does everything beyond ASCII.
 */
#pragma once

#include "base/buffer.h"

void display_escape(struct buffer *out, const char *text);
/* As one word that a shell reads back to the same bytes: plain, in '', or in $''. The caller frees it. */
char *display_word(const char *text);
/* How many columns an escaped text takes. */
size_t display_width(const char *text);
/* In its largest whole unit, as 45s or 3d. */
void display_age(struct buffer *out, int64_t milliseconds);
