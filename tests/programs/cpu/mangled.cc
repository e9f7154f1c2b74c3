// A host that works outside Lua, in functions of C++ and in one for each of Rust's two ways
// of making symbols.
#include <ctime>

namespace game {
volatile unsigned sink;

template <typename T> struct World {
    __attribute__((noinline)) void step(T rounds) const {
        for (T i = 0; i < rounds; i++) sink = sink * 3 + i;
    }
};

void draw() __asm__("_ZN4game30Scene$LT$impl$u20$a..Paint$GT$4draw17h0123456789abcdefE");

__attribute__((noinline)) void draw() {
    for (unsigned i = 0; i < 100000; i++) sink = sink * 5 + i;
}

void save() __asm__("_RNvXCs6GmmlP4bgsG_4gameINtB2_5WorldAyj3_ENtB2_5Store4saveB2_");

__attribute__((noinline)) void save() {
    for (unsigned i = 0; i < 100000; i++) sink = sink * 7 + i;
}
} // namespace game

int main() {
    while (std::clock() < CLOCKS_PER_SEC / 5) {
        game::World<unsigned>().step(100000);
        game::draw();
        game::save();
    }
}
