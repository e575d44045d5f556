/* Reads the API server's words for an exec that did not get past the kubelet. Such an exec has started nothing. */
#pragma once

#include "base/error.h"

enum kubelet_error { KUBELET_ERROR_NONE, KUBELET_UNREACHABLE, KUBELET_REFUSED };

/* Sets `cause` to the message, or to a short one in place of any that holds the node's address or the command. */
enum kubelet_error kubelet_error_explain(const char *message, struct error *cause);
