/* Reads the Status object that ends an exec. */
#pragma once

#include "kube/exec/exec.h"

/* Sets `exit_code` only for KUBE_EXEC_EXITED. */
enum kube_exec_outcome exec_status_outcome(const cJSON *status, int *exit_code);
