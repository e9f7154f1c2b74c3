-- A game of REQUESTS frames. With BUG=hog every hundredth saves. It prints its longest frame.
-- luacheck: globals love
local frames, longest = 0, 0

local function autosave()
  local stop = os.clock() + 0.1
  while os.clock() < stop do
    for _ = 1, 1e5 do end
  end
end

function love.update(seconds)
  frames, longest = frames + 1, math.max(longest, seconds)
  if frames % 100 == 0 and os.getenv("BUG") == "hog" then autosave() end
  if frames == tonumber(os.getenv("REQUESTS")) then
    print(longest)
    love.event.quit()
  end
end
