/* G11: a disk sees one key and one running app at a time, and a key stays with its disk until that is deleted. */
#include "test/sim/history/check.h"

struct disk {
    struct map_node node;               /* its key is the claim's UID */
    const char *key;                    /* whose work has run there */
    const struct pod_record *pod;       /* whose app started there last */
    const struct pod_record *worked_on; /* the last on which the key had work */
    const struct volume_record *rival;  /* an import that its key had when it was adopted */
};

struct home {
    struct map_node node; /* its key is POOL/KEY */
    const struct volume_record *volume;
};

struct volume_check {
    struct check check;
    struct table disks, homes;
};

static struct disk *disk_of(struct check *check, const struct volume_record *volume)
{
    return table_at(&container_of(check, struct volume_check, check)->disks, "%s", volume->node.key);
}

static void starting(struct check *check, const struct pod_record *pod)
{
    if (!pod->volume)
        return;
    struct disk *disk = disk_of(check, pod->volume);
    if (disk->pod && disk->pod->life)
        violate(check->world, "G11", "%s starts on a volume that %s still has", pod->name, disk->pod->name);
    if (disk->pod && disk->pod != pod)
        tally(check->world, WAKES);
    disk->pod = pod;
}

/* `close` may come for a key that never ran there, and leaves nothing on the disk. */
static void began(struct check *check, const struct work *work)
{
    if (!work->key || work->kind == WORK_CLOSE || !pool_spec(work->pod->pool, "keys", "volume"))
        return;
    const struct volume_record *volume = work->pod->volume;
    if (!volume) {
        violate(check->world, "G11", "%s runs on %s, which has no volume", work->key, work->pod->name);
        return;
    }
    struct disk *disk = disk_of(check, volume);
    struct home *home = table_at(&container_of(check, struct volume_check, check)->homes, "%s", work->key);
    if (!*stored_key_hash(volume->object))
        violate(check->world, "G11", "%s runs on %s before that is adopted", work->key, volume->object->name);
    if (disk->key && !text_equal(disk->key, work->key))
        violate(check->world, "G11", "%s gets the volume of %s", work->key, disk->key);
    if (home->volume && home->volume != volume && !home->volume->deleted_at)
        violate(check->world, "G11", "%s runs on %s, and its files are on %s", work->key, volume->object->name,
                home->volume->object->name);
    if (disk->rival && !disk->rival->deleted_at)
        violate(check->world, "G11", "%s runs on %s, and %s was imported for it", work->key, volume->object->name,
                disk->rival->object->name);
    disk->key = home->node.key;
    disk->worked_on = work->pod;
    home->volume = volume;
}

static void check_adoption(struct check *check, const struct api_object *adopted)
{
    AUTO_SNAPSHOT struct snapshot claims = store_list(check->world, CLAIMS);
    snapshot_for_each(other, claims) {
        if (other == adopted || !text_equal(stored_key_hash(other), stored_key_hash(adopted)) ||
            !text_equal(stored_pool_label(other), stored_pool_label(adopted)))
            continue;
        const struct volume_record *rival = records_volume(check->records, other->uid);
        disk_of(check, records_volume(check->records, adopted->uid))->rival = rival;
        if (!rival->imported)
            violate(check->world, "G11", "%s is adopted for the key that has %s", adopted->name, other->name);
    }
}

static void check_deletion(struct check *check, const struct api_object *claim)
{
    const struct disk *disk = disk_of(check, records_volume(check->records, claim->uid));
    const struct pool_record *pool = records_pool(check->records, stored_pool_label(claim));
    duration retention = pool_duration(pool, "keys", "volume", "retainFor");
    const struct sandbox_record *sandbox = records_volume(check->records, claim->uid)->sandbox;
    if ((!disk->key && !*stored_key_hash(claim)) || (sandbox && sandbox->ended))
        return;
    const struct pod_record *last = disk->worked_on;
    if (!retention ||
        (last && (last->life || check->world->now + records_skew(check->records) < last->stopped_at + retention)))
        violate(check->world, "G11", "%s is deleted before its time", claim->name);
    tally(check->world, EXPIRED_VOLUMES);
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (!stored_is(object, CLAIMS) || !change->author || !change->before)
        return;
    if (*stored_key_hash(object) && !*stored_key_hash(change->before))
        check_adoption(check, object);
    if (*stored_key_hash(change->before) && !*stored_key_hash(object)) {
        tally(check->world, RETURNED_VOLUMES);
        if (disk_of(check, records_volume(check->records, object->uid))->key)
            violate(check->world, "G11", "%s is taken from a key that has run there", object->name);
    }
    if (stored_deleting(object) && !stored_deleting(change->before))
        check_deletion(check, object);
}

struct check *volume_check_new(struct records *records)
{
    struct volume_check *check = world_new(records->world, struct volume_check);
    check->check = (struct check){.changed = changed, .began = began, .starting = starting};
    table_init(&check->disks, records->world, sizeof(struct disk));
    table_init(&check->homes, records->world, sizeof(struct home));
    return &check->check;
}
