-- Coroutines on Neovim's timers, each draining a generator. Prints the number of resumes.
-- luacheck: read globals vim
local left, live, switches = tonumber(os.getenv "REQUESTS"), 0, 0
local function step(co) switches = switches + 1; assert(coroutine.resume(co)) end
local function sleep(ms)
  local co = coroutine.running()
  vim.defer_fn(function() step(co) end, ms)
  coroutine.yield()
end
local function words(text)
  local function split() for w in text:gmatch "%w+" do coroutine.yield(w) end end
  return coroutine.wrap(split)
end
local function linter()
  local buf = vim.api.nvim_create_buf(false, true)
  while left > 0 do
    left = left - 1
    local lines = {}
    for w in words(("alpha beta "):rep(50)) do lines[#lines + 1] = w; switches = switches + 1 end
    switches = switches + 1 -- the resume that ends the generator
    vim.api.nvim_buf_set_lines(buf, 0, -1, false, lines)
    sleep(2)
  end
  live = live - 1
  if live == 0 then io.stdout:write(switches, "\n"); vim.cmd "qa!" end
end
for _ = 1, 8 do live = live + 1; step(coroutine.create(linter)) end
