-- Instances, settings and CPU samples. Prints the microseconds of "work" by its own clock.
local ffi, rmt = require("ffi"), require("binding")
local C, settings, equal = rmt.C, rmt.settings, rmt.equal

equal(rmt.last_error(), "No error message")
equal(table.concat({ settings.port, settings.reuse, settings.localhost, settings.sampler,
    settings.sleep, settings.queue, settings.messages }, " "), "17815 0 0 1 4 1048576 1000")
settings.free(nil, settings.realloc(nil, settings.malloc(nil, 8), 64))
equal(C._rmt_HashString32("", 0, 1), 0x514e28b7)
equal(C._rmt_HashString32("Hello, world!", 13, 0x9747b28c), 0x24884cba)
equal(C._rmt_HashString32("abc", 3, 0), 0xb3dd93fa)
equal(C._rmt_HashString32("\255\255\255\255", 4, 0), 0x76293b50)

local trees = rmt.gather()
settings.sampletree_context = ffi.cast("void *", 77)
rmt.leaf("too early")
equal(C._rmt_MarkFrame(), 32)
equal(C._rmt_PropertySnapshotAll(), 32)
assert(rmt.last_error():find("no Remotery instance"))
equal(C._rmt_CreateGlobalInstance(nil), 3)
equal(C.GetGlobalInstance(), nil)

local place, born = ffi.new("void *[1]"), rmt.microseconds()
equal(C._rmt_CreateGlobalInstance(place), 0)
local instance = place[0]
equal(C._rmt_GetGlobalInstance(), instance)
C.SetGlobalInstance(nil)
rmt.leaf("paused")
C._rmt_SetGlobalInstance(instance)
rmt.leaf("first")
equal(trees[1].thread, "Thread0")
equal(trees[1].context, settings.sampletree_context)
equal(rmt.texts(trees), "first")
C._rmt_SetCurrentThreadName("the game's main thread")
C._rmt_LogText("one\n\n<two>\n")

local function descend(depth)
    rmt.open("descend", rmt.RECURSIVE)
    if depth > 1 then descend(depth - 1) else rmt.leaf("bottom") end
    rmt.close()
end

local cache, inner, outer = ffi.new("uint32_t[1]"), 0, 0
for _ = 1, 3 do
    equal(C._rmt_MarkFrame(), 0)
    local before, within = rmt.microseconds(), 0
    C._rmt_BeginCPUSample("frame", rmt.ROOT, cache)
    for _ = 1, 2 do
        rmt.leaf("plain")
        rmt.open("work", rmt.AGGREGATE)
        local began = rmt.microseconds()
        repeat until rmt.microseconds() > began + 5000
        within = within + rmt.microseconds() - began
        rmt.close()
    end
    descend(4)
    ffi.errno(42)
    C._rmt_EndCPUSample()
    equal(ffi.errno(), 42)
    local root, after = trees[1], rmt.microseconds()
    equal(rmt.texts(trees), "frame(plain work*2 plain descend*4(bottom))")
    equal(root.thread, "the game's main thread")
    equal(root.hash, C._rmt_HashString32("frame", 5, 0))
    equal(root.hash, cache[0])
    equal(root.type, 0)
    assert(within - 1 <= root[2].time and root[2].time <= root.time and root.time <= after - before)
    assert(root.start <= root[1].start and root.start + root.time <= after - born)
    local children = root[1].time + root[2].time + root[3].time + root[4].time
    assert(math.abs(root.time - children - root.self) <= 5)
    inner, outer = inner + within, outer + after - before
end

for hash, colour in pairs({ "255 153 153", [0x55555555] = "153 255 153",
    [0xaaaaaaaa] = "153 153 255", [0x15555556] = "255 204 153" }) do
    cache[0] = hash
    C._rmt_BeginCPUSample("coloured", 0, cache)
    rmt.close()
    equal(table.remove(trees).colour, colour)
end

rmt.open("endless")
rmt.leaf("a")
rmt.leaf("sent", rmt.SEND_ON_CLOSE)
assert(trees[1].time >= trees[1][2].time)
equal(rmt.texts(trees), "endless(a sent)")
rmt.leaf("b")
rmt.close()
equal(rmt.texts(trees), "endless(a sent b)")

rmt.open("left open")
C._rmt_DestroyGlobalInstance(instance)
equal(C.GetGlobalInstance(), nil)
rmt.leaf("too late")
instance = C.CreateGlobalInstance()
rmt.leaf("again")
equal(rmt.texts(trees), "again")
C.DestroyGlobalInstance(instance)
print(inner, outer)
