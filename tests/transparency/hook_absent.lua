-- A script that sets no hook must never see one, in the main thread or in
-- new coroutines, which copy their creator's hook.
local haystack = ("x"):rep(200000) .. "y"

local function search()
  local seen, inherited = 0, 0
  for _ = 1, 20 do
    -- gsub calls gethook after a long spell in C, where a pending hook cannot fire.
    if haystack:gsub("y", debug.gethook) ~= haystack then seen = seen + 1 end
  end
  for _ = 1, 20000 do
    if debug.gethook(coroutine.create(search)) then inherited = inherited + 1 end
  end
  print("hooks seen", seen, "inherited", inherited)
end

search()
coroutine.wrap(search)()
