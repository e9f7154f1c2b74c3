-- Resumes a coroutine that yields from four frames deep, and does nothing else: the worst case
-- for a profiler of coroutines. Takes the number of resumes; prints the CPU seconds they took.
local count = assert(tonumber((...)), "usage: switch.lua COUNT")
local resume, yield = coroutine.resume, coroutine.yield

local function fourth()
    while true do yield() end
end

-- None of these is a tail call, which would erase its frame.
local function third() fourth() end
local function second() third() end
local task = coroutine.create(function() second() end)

local start = os.clock()
for _ = 1, count do resume(task) end
print(os.clock() - start)
assert(coroutine.status(task) == "suspended")
