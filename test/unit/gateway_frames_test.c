#include "gateway/proxy/websocket_frames.h"
#include "test/unit/unit.h"

#define FRAME_COUNT 40

static uint64_t seed;

static size_t pick(size_t below)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % below;
}

static void append_byte(struct buffer *out, size_t byte)
{
    buffer_append(out, &(uint8_t){(uint8_t)byte}, 1);
}

/* Every byte of its key and payload would pass for the start of a close frame. */
static void append_frame(struct buffer *out, size_t opcode)
{
    static const size_t lengths[] = {0, 1, 2, 125, 126, 127, 300, 65535, 65536, 70000};
    size_t length = lengths[pick(ARRAY_LENGTH(lengths))];
    size_t masked = pick(2);
    size_t length_bytes = length > 65535 || !pick(8) ? 8 : length > 125 || !pick(8) ? 2 : 0;
    append_byte(out, pick(16) << 4 | opcode);
    append_byte(out, masked << 7 | (length_bytes == 8 ? 127 : length_bytes ? 126 : length));
    while (length_bytes--)
        append_byte(out, length >> (8 * length_bytes));
    memset(buffer_reserve(out, length + 4 * masked), 0x88, length + 4 * masked);
    buffer_commit(out, length + 4 * masked);
}

TEST(boundaries_are_found_however_the_bytes_are_cut)
{
    for (uint64_t round = 0; round < 200; round++) {
        seed = round;
        AUTO_BUFFER struct buffer stream = {0};
        size_t ends[FRAME_COUNT];
        for (size_t i = 0; i < FRAME_COUNT; i++) {
            static const size_t opcodes[] = {0, 1, 2, 9, 10};
            append_frame(&stream, i == FRAME_COUNT - 1 ? 8 : opcodes[pick(ARRAY_LENGTH(opcodes))]);
            ends[i] = stream.length;
        }
        struct websocket_frames frames = {0};
        for (size_t at = 0, next = 0; at < stream.length;) {
            /* Long steps, and short ones from just before a frame's end through the next header. */
            size_t step = !pick(8) ? pick(100000) : pick(2) ? pick(4) : ends[next] - at - MIN(ends[next] - at, 1);
            step = MIN(step, stream.length - at - 1) + 1;
            websocket_frames_pass(&frames, (struct slice){stream.data + at, step});
            for (at += step; ends[next] < at;)
                next++;
            assert_int_equal(websocket_frames_between(&frames), at == ends[next]);
            assert_int_equal(frames.closed, at > ends[FRAME_COUNT - 2]);
            struct websocket_frames copy = frames;
            assert_int_equal(websocket_frames_finish(&copy, (struct slice){stream.data + at, stream.length - at}),
                             ends[next] - at);
        }
    }
}

TEST(the_longest_length_does_not_wrap_around)
{
    struct websocket_frames frames = {0};
    websocket_frames_pass(&frames, (struct slice){"\x82\xff\xff\xff\xff\xff\xff\xff\xff\xff", 10});
    assert_int_equal(websocket_frames_finish(&frames, slice_of("maskdata")), 8);
    assert_false(websocket_frames_between(&frames));
}

TEST(a_close_frame_carries_1012)
{
    AUTO_BUFFER struct buffer out = {0};
    websocket_frames_close(&(struct websocket_frames){0}, &out, 0);
    websocket_frames_close(&(struct websocket_frames){0}, &out, 0x01010101);
    assert_int_equal(out.length, 12);
    assert_memory_equal(out.data, "\x88\x02\x03\xf4\x88\x82\x01\x01\x01\x01\x02\xf5", 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boundaries_are_found_however_the_bytes_are_cut),
        cmocka_unit_test(the_longest_length_does_not_wrap_around),
        cmocka_unit_test(a_close_frame_carries_1012),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
