/* Handlers for Tasks and CycleJobs. Each answers the request. */
#pragma once

#include "server.h"

/* Answers 202, and echoes the payload once `length` has passed. */
void work_begin(struct request *request, duration length, int status);
/* GET and DELETE of the Location that work_begin gave. */
void work_follow_up(struct request *request);
/* MapReduce: splits a text into lines, counts the words of each, and adds the counts. */
void work_count_words(struct request *request);
