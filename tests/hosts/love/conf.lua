-- LÖVE with no window and no sound.
function love.conf(settings) -- luacheck: globals love
  settings.window = nil
  for name in pairs(settings.modules) do
    settings.modules[name] = name == "event" or name == "timer"
  end
end
