-- After a line of input, resumes three coroutines so many times, of which one yields at two places.
local function light()
  while true do coroutine.yield() end
end

local function heavy()
  while true do
    for _ = 1, 100 do end
    coroutine.yield()
    coroutine.yield()
  end
end

local first, second, third = coroutine.wrap(light), coroutine.wrap(light), coroutine.wrap(heavy)
print("ok")
io.stdout:flush()
io.read()
for _ = 1, tonumber((...)) do
  first()
  second()
  third()
end
print("ok")
io.stdout:flush()
io.read()
