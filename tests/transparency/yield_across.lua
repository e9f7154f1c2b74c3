-- Yields through pcall, metamethods and iterators must carry their values,
-- including nils, and resume where they stopped.
local yield = coroutine.yield
local object = setmetatable({}, {
  __index = function() return yield("index") end,
  __add = function() return yield("add") end,
  __lt = function() return yield("lt") end,
  __concat = function() return yield("concat") end,
})

local function body(log)
  log(pcall(yield, "pcall"))
  log(xpcall(function() yield("xpcall") error("late", 0) end, string.upper))
  log(object.field, object + 1, object < object, object .. "")
  for value in function(_, last) return not last and yield("iterator") or nil end do
    log(value)
  end
  log(select("#", yield("nils", nil, nil)))
end

local resumes = 0
local function step(...)
  resumes = resumes + 1
  return coroutine.resume(...)
end

local function drive(log)
  local co = coroutine.create(body)
  log(step(co, log))
  while coroutine.status(co) ~= "dead" do log(step(co, 7, nil)) end
end

for _ = 1, 2000 do drive(function() end) end
drive(print)
print(resumes)
