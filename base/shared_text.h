/* One counted copy of a text that many objects hold alike, such as their pool's name. It must not be written to. */
#pragma once

/* Both take NULL. */
char *text_share(const char *text);
void text_unshare(char *shared);
