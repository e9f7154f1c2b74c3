-- For fiber_host.c. All the work is in `crunch`; `idle` only parks.
local park = _G.park

local function crunch()
    local kept = {}
    for i = 1, 20000 do kept[i % 100 + 1] = { i % 7 } end
end

local function busy()
    while true do
        crunch()
        park()
    end
end

local function idle()
    while true do park() end
end

return { idle, busy, idle }
