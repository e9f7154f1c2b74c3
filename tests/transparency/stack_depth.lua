-- Recursion must overflow at its usual depth, and code running just below the
-- limit must not overflow because a sampling hook wants stack space of its own.
if jit then jit.off() end -- where a trace overflows depends on what has been compiled
local deepest

local function descend(depth, stop)
  deepest = depth
  if depth == stop then
    for _ = 1, 10000000 do end
    return 0
  end
  return 1 + descend(depth + 1, stop)
end

local function attempt(stop)
  return (coroutine.resume(coroutine.create(descend), 1, stop))
end

print("unbounded", attempt(nil), deepest)
print("just below the limit", attempt(deepest))
