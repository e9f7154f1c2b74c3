-- Handlers for trees, in loops that LuaJIT compiles before any is called.
local rmt = require("binding")
local C, equal = rmt.C, rmt.equal
local instance = C.CreateGlobalInstance()

local function frames(count)
    for _ = 1, count do
        rmt.open("frame")
        for _ = 1, 500 do
            rmt.open("item", rmt.AGGREGATE)
            rmt.close()
        end
        rmt.close()
    end
end

if arg[1] == "late" then
    frames(500)
else
    jit.off(frames) -- so the wrappers are compiled on their own, and serve the root's end too
end
local trees = rmt.gather()
for frame = 1, 200 do
    frames(1)
    if arg[1] ~= "late" then equal(#trees, frame) end
end
C.DestroyGlobalInstance(instance)
equal(rmt.texts(trees), ("frame(item*500)"):rep(200, ", "))
