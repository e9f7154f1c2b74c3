-- Stacks that are hard to read: deep, far down a long function, stripped, and of reloaded code.
local compile = rawget(_G, "loadstring") or load

local function descend(depth)
  if depth == 0 then coroutine.yield() else descend(depth - 1) end
end
local function deep() descend(1000) end
coroutine.wrap(deep)()

local long = "local n = 0\n" .. ("n = n + 1\n"):rep(700) .. ("\n"):rep(300) .. "coroutine.yield()"
coroutine.wrap(assert(compile(long, "=long")))()

local stripped = string.dump(assert(compile("coroutine.yield()", "=stripped")), true)
coroutine.wrap(assert(compile(stripped, "=stripped")))()

-- Each chunk is likely to take the address of the one before.
for line = 1, 50 do
  local source = ("\n"):rep(line - 1) .. "coroutine.yield()"
  coroutine.wrap(assert(compile(source, "=reloaded" .. line)))()
  collectgarbage()
end
