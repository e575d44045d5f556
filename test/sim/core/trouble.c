#include "test/sim/core/trouble.h"

#include "base/text.h"

struct troubles {
    struct list of_kind[TROUBLE_COUNT];
    instant end;
};

#define TROUBLE_TEXT(name, text) text,

const char *trouble_name(enum trouble_kind kind)
{
    static const char *const names[] = {TROUBLES(TROUBLE_TEXT)};
    return names[kind];
}

struct troubles *troubles_new(struct world *world)
{
    return world_new(world, struct troubles);
}

struct trouble *trouble_begin(struct world *world, enum trouble_kind kind, const char *subject, const char *detail,
                              duration length)
{
    struct trouble *trouble = world_new(world, struct trouble);
    *trouble = (struct trouble){{0}, kind, subject, detail, world->now, world->now + length};
    list_append(&world->troubles->of_kind[kind], &trouble->node);
    world->troubles->end = MAX(world->troubles->end, trouble->until);
    trace(world, "FAULT", "%s: %s%s%s for %s", trouble_name(kind), subject ? subject : "all", detail ? ", " : "",
          detail ? detail : "", duration_format(length).text);
    return trouble;
}

static void hit(struct world *world, struct trouble *trouble)
{
    if (!trouble->hit)
        tally(world, FAULTS);
    trouble->hit = true;
}

struct trouble *trouble_note(struct world *world, enum trouble_kind kind, const char *subject, duration length)
{
    struct trouble *trouble = trouble_begin(world, kind, subject, NULL, length);
    hit(world, trouble);
    return trouble;
}

static bool covers(const char *own, const char *asked)
{
    return !own || !asked || text_equal(own, asked);
}

static struct trouble *trouble_on(const struct world *world, enum trouble_kind kind, const char *subject,
                                  const char *detail)
{
    list_for_each(trouble, &world->troubles->of_kind[kind], struct trouble, node) {
        if (world->now < trouble->until && covers(trouble->subject, subject) && covers(trouble->detail, detail))
            return trouble;
    }
    return NULL;
}

struct trouble *trouble_strikes(struct world *world, enum trouble_kind kind, const char *subject, const char *detail,
                                int percent)
{
    struct trouble *trouble = trouble_on(world, kind, subject, detail);
    if (!trouble || !chance(world, percent))
        return NULL;
    hit(world, trouble);
    return trouble;
}

bool troubled(const struct world *world, uint64_t kinds, const char *subject, instant since)
{
    return troubled_on(world, kinds, subject, NULL, since);
}

bool troubled_on(const struct world *world, uint64_t kinds, const char *subject, const char *plural, instant since)
{
    for (int kind = 0; kind < TROUBLE_COUNT; kind++) {
        if (!(kinds >> kind & 1))
            continue;
        list_for_each(trouble, &world->troubles->of_kind[kind], struct trouble, node) {
            bool lasted = trouble->victims || MAX(trouble->until, trouble->last_victim_at) >= since;
            if (trouble->hit && lasted && covers(trouble->subject, subject) && covers(trouble->detail, plural))
                return true;
        }
    }
    return false;
}

instant troubles_end(const struct world *world)
{
    return world->troubles->end;
}

void troubles_count(const struct world *world, uint64_t counts[TROUBLE_COUNT])
{
    for (int kind = 0; kind < TROUBLE_COUNT; kind++) {
        list_for_each(trouble, &world->troubles->of_kind[kind], struct trouble, node)
            counts[kind] += trouble->hit;
    }
}
