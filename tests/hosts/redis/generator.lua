-- A script for EVAL that drains a generator: 11 resumes.
-- luacheck: read globals redis KEYS
local function numbers()
  for i = 1, 10 do coroutine.yield(i) end
end
local sum = 0
for value in coroutine.wrap(numbers) do sum = sum + value end
return redis.call("incrby", KEYS[1], sum)
