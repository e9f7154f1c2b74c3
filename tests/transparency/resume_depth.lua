-- Nested resumes must overflow at their usual depth; the profiler may use no
-- Lua C-call levels and no fixed-size stack of running coroutines.
local depth, problem

local function descend()
  depth = depth + 1
  for _ = 1, 5000 do end
  if depth == 300 then return end -- LuaJIT has no limit of its own
  local ok, message = coroutine.resume(coroutine.create(descend))
  if not ok then problem = problem or message end
end

for _ = 1, 5 do
  depth, problem = 0, nil
  descend()
  print(depth, problem and problem:match("C stack overflow"))
end
