-- Roots that never end must not fill the memory, and lose no sample.
local rmt = require("binding")
local C, iterator = rmt.C, require("ffi").new("Iterator")
C.CreateGlobalInstance()

local function resident_kb()
    local file = assert(io.open("/proc/self/status"))
    local kb = file:read("*a"):match("VmRSS:%s*(%d+)")
    file:close()
    return tonumber(kb)
end

local seen = 0
rmt.settings.sampletree_handler = function(_, tree)
    C._rmt_IterateChildren(iterator, C._rmt_SampleTreeGetRootSample(tree))
    while C._rmt_IterateNext(iterator) ~= 0 do seen = seen + 1 end
end
local before = resident_kb()
rmt.open("wide")
for _ = 1, 6e5 do rmt.leaf("child") end
rmt.close()
rmt.equal(seen, 6e5)
for _ = 1, 1e6 do rmt.open("deep") end
assert(resident_kb() - before < 40000)
