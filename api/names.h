/* The labels and annotations that Berth stores on objects. Every later version must go on reading them. */
#pragma once

#define BERTH_API_VERSION "berth.dev/v1alpha1"

#define LABEL_POOL "berth.dev/pool"
#define LABEL_REVISION "berth.dev/revision"
#define LABEL_STATE "berth.dev/state"
#define LABEL_HAS_ATTEMPTS "berth.dev/has-attempts"
#define LABEL_PROTECTED "berth.dev/protected"

#define ANNOTATION_CLAIMS "berth.dev/claims"
#define ANNOTATION_TASK_SLOTS "berth.dev/task-slots"
#define ANNOTATION_ATTEMPTS "berth.dev/attempts"
#define ANNOTATION_OUTCOME "berth.dev/outcome"
#define ANNOTATION_USED "berth.dev/used"
#define ANNOTATION_DRAINING_SINCE "berth.dev/draining-since"
#define ANNOTATION_PROBED "berth.dev/probed"
#define ANNOTATION_CORDONED_SINCE "berth.dev/cordoned-since"
#define ANNOTATION_MARKS "berth.dev/marks"
#define ANNOTATION_UID "berth.dev/uid"
#define ANNOTATION_PORT "berth.dev/port"
#define ANNOTATION_PROTOCOL "berth.dev/protocol"
#define ANNOTATION_CONTAINERS "berth.dev/containers"
#define ANNOTATION_ABANDONED "berth.dev/abandoned"
#define ANNOTATION_LAST_ACTIVE "berth.dev/last-active"
