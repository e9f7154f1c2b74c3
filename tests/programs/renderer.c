/* Frames whose work on a GPU is told late. Usage: renderer FRAMES ZONES_A_FRAME */
#include <luaprof.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define GPU_ZONE(path, begin, end) LUAPROF_CALL(gpu_zone(path, sizeof(path), begin, end))
#define FRAMES_A_PAUSE 500

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The inner zones share their ends with the outer one. The upload overlaps it without nesting. */
static void draw(void) {
    uint64_t start = now();
    usleep(5000);
    GPU_ZONE("scene\0shadows", start, start + 1000000);
    GPU_ZONE("scene", start, start + 3000000);
    GPU_ZONE("scene\0lights", start + 1000000, start + 3000000);
    GPU_ZONE("upload", start + 2000000, start + 4000000);
}

int main(int count, char **words) {
    if (count != 3) return 2;
    long frames = strtol(words[1], NULL, 10), zones = strtol(words[2], NULL, 10);
    luaprof_frame();
    for (long frame = 0; frame < frames; frame++) {
        luaprof_begin_zone("tick");
        for (long zone = 0; zone < zones; zone++) {
            luaprof_zone(zone % 2 ? "odd" : "even");
        }
        if (frame < 3) draw();
        if (frame % FRAMES_A_PAUSE == 0) usleep(1000); /* lets the recorder keep up */
        luaprof_end_zone();
        luaprof_gauge("wave", (double)(frame % 1000) - 500.5);
        luaprof_log("tick");
        luaprof_frame();
    }
    return 0;
}
