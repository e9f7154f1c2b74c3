-- Sampling must not allocate in the Lua heap or add registry, global or
-- package entries, all of which the script can observe.
if jit then jit.off() end -- compiling allocates

local function count(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

local function census()
  return count(debug.getregistry()) + count(_G) + count(package.loaded)
end

-- The locals nearly fill a new Lua stack, which any hook would force to grow.
local function spin(rounds)
  local a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v -- luacheck: ignore
  for _ = 1, rounds do end
end

local step = coroutine.wrap(function()
  while true do spin((coroutine.yield())) end
end)

collectgarbage("stop")
local entries = census()
step()
step(0)
local before = collectgarbage("count")
for _ = 1, 100 do step(100000) end
local grown = collectgarbage("count") - before
print("bytes allocated", grown * 1024, "entries added", census() - entries)
print("collector running", pcall(collectgarbage, "isrunning"))
