-- Calls busy.c in a loop. Arguments: the seconds to run; "ffi" to call it through the FFI, or
-- "interpret" to do that with LuaJIT's compiler off.
local busy = require("busy")
if arg[2] == "interpret" then require("jit").off() end
if arg[2] == "ffi" then require("jit.opt").start("hotloop=1") end
if arg[2] == "ffi" or arg[2] == "interpret" then
  local ffi = require("ffi")
  ffi.cdef("void busy_round(void), busy_report(void);")
  local library = ffi.load(package.searchpath("busy", package.cpath))
  busy = { round = library.busy_round, report = library.busy_report, library = library }
end

local function drive()
  for _ = 1, 20 do busy.round() end
end

while os.clock() < tonumber(arg[1]) do drive() end
busy.report()
