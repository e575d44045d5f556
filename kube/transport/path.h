/* Builds the path of a request to the API server. */
#pragma once

#include "base/buffer.h"

/* Appends a slash and the name, escaped so that it stays one segment. Does nothing for NULL. */
void kube_path_append(struct buffer *path, const char *name);
