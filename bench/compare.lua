-- Workers that parse, score and render records. Usage: compare.lua RECORDS
-- bench/compare.py plants a regression by raising EXTRA in a copy.
local EXTRA = { parse = 0, score = 0, render = 0, scan = 0 }
local PADDING = (" "):rep(math.floor(2000 * (1 + EXTRA.scan))) -- its length adds no instructions

local function parse(line)
    local sum = PADDING:find("%d") or 0
    for _ = 1, 20 * (1 + EXTRA.parse) do
        for word in line:gmatch("%d+") do
            sum = sum + tonumber(word)
        end
    end
    return sum
end

local function score(seed)
    for i = 1, 2000 * (1 + EXTRA.score) do
        seed = (seed * 31 + i) % 65521
    end
    return seed
end

local function render(value)
    local parts = {}
    for i = 1, 100 * (1 + EXTRA.render) do
        parts[i] = string.format("<td>%d</td>", value + i)
    end
    return table.concat(parts)
end

local function worker(count)
    for i = 1, count do
        coroutine.yield(render(score(parse(i .. " 17 4096 23 8"))))
    end
end

local bytes = 0
for _ = 1, 4 do
    for page in coroutine.wrap(worker), tonumber(arg[1]) / 4 do
        bytes = bytes + #page
    end
end
print(bytes)
