/* How soon a call to the API server is needed. */
#pragma once

enum kube_priority {
    KUBE_FOREGROUND, /* someone waits for it */
    KUBE_BACKGROUND, /* housekeeping: goes after the foreground, but never starves */
};

#define KUBE_PRIORITY_COUNT 2
