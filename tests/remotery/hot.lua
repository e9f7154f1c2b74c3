-- Handlers for trees, in loops that LuaJIT compiles before any is called.
local rmt = require("binding")
local C, equal = rmt.C, rmt.equal
local instance = C.CreateGlobalInstance()

local function frames(count)
    for _ = 1, count do
        rmt.open("frame")
        for _ = 1, 500 do rmt.leaf("item", rmt.AGGREGATE) end
        rmt.close()
    end
end

if arg[1] == "late" then frames(500) end
local trees = rmt.gather()
for frame = 1, 200 do
    frames(1)
    if arg[1] ~= "late" then equal(#trees, frame) end
end
C.DestroyGlobalInstance(instance)
equal(rmt.texts(trees), ("frame(item*500)"):rep(200, ", "))
