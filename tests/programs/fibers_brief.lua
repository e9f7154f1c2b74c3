-- For fiber_host.c. Fibers with large stacks end out of order, or are dropped while parked.
local park = _G.park

local function descend(depth, parks, is_dropped)
    if depth == 0 then
        for _ = 1, parks do
            park()
            for i = 1, 100 do local _ = { i } end
        end
        return is_dropped and park(true) or 0
    end
    local a, b, c, d, e, f, g, h = depth, 2, 3, 4, 5, 6, 7, 8
    return descend(depth - 1, parks, is_dropped) + a + b + c + d + e + f + g + h
end

local fibers = {}
for number = 1, 6 do
    fibers[number] = function() descend(2000, number % 4, number % 3 == 0) end
end
return fibers
