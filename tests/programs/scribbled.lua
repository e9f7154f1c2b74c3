-- scribbled.lua PART HOW SEED ROUNDS: works, with garbage over the shared memory after each round
-- but the first and the last. It starts at a line of input.
local scribble = require "scribbler"
local part, how, seed, rounds = arg[1], arg[2], tonumber(arg[3]), tonumber(arg[4])
local resumes = 0

local function worker()
    for _ = 1, 49 do coroutine.yield() end
end

local function work()
    for _ = 1, 30 do
        local co = coroutine.create(worker)
        while coroutine.status(co) ~= "dead" do
            assert(coroutine.resume(co))
            resumes = resumes + 1
        end
    end
    assert(os.execute("true"))
end

print("ok")
io.stdout:flush()
assert(io.read())
work()
for round = 1, rounds do
    work()
    scribble(part, how, seed * 1000 + round)
end
work()
print(resumes)
os.exit(3)
