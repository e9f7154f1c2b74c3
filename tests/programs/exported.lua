-- Spends time in every way that an export weighs, partly under names that need escaping.
local function spin(seconds)
    local deadline = os.clock() + seconds
    repeat until os.clock() > deadline
end

local function cruncher()
    for _ = 1, 4 do
        spin(0.02)
        coroutine.yield()
    end
end

local function reader()
    for _ = 1, 4 do
        local pipe = io.popen("sleep 0.03; echo")
        pipe:read("a")
        pipe:close()
        coroutine.yield()
    end
end

local function breaker()
    coroutine.yield()
    error("broken")
end

local tasks = { coroutine.create(cruncher), coroutine.create(reader), coroutine.create(breaker) }

local odd_names = {
    "</script><script>alert(1)</script>",
    "\"double\" 'single' \\ &amp; ]]>",
    "semi;colon",
    "new\nline\r",
    "\27[2Jescape\u{9b}",
    "invalid\255\xc3",
    "job 12",
    "лу́на",
}
for _, name in ipairs(odd_names) do
    local code = "local name, spin = ... spin(0.005) os.execute(':') "
        .. "local t = {[name] = function() coroutine.yield() end} t[name]()"
    local task = coroutine.create(load(code, "=" .. name))
    assert(coroutine.resume(task, name, spin))
    tasks[#tasks + 1] = task
end

for _ = 1, 5 do
    for _, task in ipairs(tasks) do
        coroutine.resume(task)
    end
    spin(0.01)
end
